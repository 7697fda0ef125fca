"""The dumps that PyTorch's Flight Recorder writes when a job hangs."""
