import java.util.stream.Collectors;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.retry.RetryForever;
import org.apache.curator.x.discovery.ServiceDiscoveryBuilder;
import org.apache.curator.x.discovery.ServiceInstance;
import org.apache.curator.x.discovery.details.JsonInstanceSerializer;

/** Registrar HOSTS PATH PORT: joins a service through Curator, and prints its members as they change. */
class Registrar {
    public static void main(String[] args) throws Exception {
        int slash = args[1].lastIndexOf('/');
        String base = args[1].substring(0, slash), name = args[1].substring(slash + 1);

        var client = CuratorFrameworkFactory.newClient(args[0], new RetryForever(100));
        client.start();
        // This serializer writes `enabled`, which the default one leaves out.
        var discovery = ServiceDiscoveryBuilder.builder(String.class).client(client).basePath(base)
                .serializer(new JsonInstanceSerializer<>(String.class, false)).build();
        discovery.start();
        var instance = ServiceInstance.<String>builder().name(name).address("127.0.0.1").payload("from Curator");
        discovery.registerService(instance.id("on").port(Integer.parseInt(args[2])).build());
        discovery.registerService(instance.id("off").port(1).enabled(false).build());

        var provider = discovery.serviceProviderBuilder().serviceName(name).build();
        provider.start();
        for (String last = null; ; Thread.sleep(20)) {
            String members = provider.getAllInstances().stream().filter(ServiceInstance::isEnabled)
                    .map(member -> member.getAddress() + ":" + member.getPort()).sorted()
                    .collect(Collectors.joining(" ", "[", "]"));
            if (!members.equals(last)) {
                System.out.println(members);
            }
            last = members;
        }
    }
}
