import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** The rules that managed services set for new topics. A topic's prefix chooses the service. */
public class ManagedRules implements CreateTopicPolicy {
    private static final Set<String> MSK_SERVERLESS = Set.of(
        "cleanup.policy", "compression.type", "max.message.bytes", "message.timestamp.type",
        "message.timestamp.difference.max.ms", "retention.bytes", "retention.ms");
    private static final long MIB = 1 << 20, HOUR = 3_600_000;

    private static boolean allows(String service, String setting, String value) {
        return switch (service) {
            case "msk" -> MSK_SERVERLESS.contains(setting);
            case "confluent" -> switch (setting) {
                case "segment.bytes" -> Long.parseLong(value) >= 50 * MIB;
                case "segment.ms" -> Long.parseLong(value) >= 4 * HOUR;
                case "unclean.leader.election.enable", "compression.type" -> false;
                default -> true;
            };
            // As on Event Hubs, nothing is kept for ever.
            case "capped" -> !(setting.equals("retention.ms") && value.equals("-1"));
            default -> true;
        };
    }

    @Override
    public void validate(RequestMetadata request) {
        request.configs().forEach((setting, value) -> {
            if (!allows(request.topic().split("-")[0], setting, value)) {
                throw new PolicyViolationException(setting + "=" + value + " is not allowed");
            }
        });
    }

    @Override
    public void configure(Map<String, ?> settings) {}

    @Override
    public void close() {}
}
