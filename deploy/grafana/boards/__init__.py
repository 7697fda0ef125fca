"""A file for each dashboard."""

from deploy.grafana.boards.cluster import cluster
from deploy.grafana.boards.health import health
from deploy.grafana.boards.job import job
from deploy.grafana.boards.kernels import kernels
from deploy.grafana.boards.servers import servers

BOARDS = (cluster, job, kernels, servers, health)
