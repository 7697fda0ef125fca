import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Limits like a hosted service's, on the topics that begin with "hosted-" or "fixed-". */
public class HostedPolicy implements CreateTopicPolicy {
    public void validate(RequestMetadata topic) {
        boolean fixed = topic.topic().startsWith("fixed-");
        if (!fixed && !topic.topic().startsWith("hosted-")) return;
        topic.configs().forEach((key, value) -> {
            boolean allowed = switch (key) {
                case "cleanup.policy" -> true;
                case "max.message.bytes" -> !fixed && Long.parseLong(value) <= 8_388_608;
                case "segment.bytes" -> !fixed && Long.parseLong(value) >= 52_428_800;
                case "compression.type", "min.cleanable.dirty.ratio" -> false;
                default -> !fixed;
            };
            if (!allowed) throw new PolicyViolationException(key + " may not be " + value);
        });
    }

    public void configure(Map<String, ?> configs) {}

    public void close() {}
}
