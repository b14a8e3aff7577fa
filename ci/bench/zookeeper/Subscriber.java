import java.util.ArrayList;
import java.util.Scanner;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.state.ConnectionState;
import org.apache.curator.retry.RetryOneTime;
import org.apache.curator.x.discovery.ServiceCache;
import org.apache.curator.x.discovery.ServiceDiscoveryBuilder;
import org.apache.curator.x.discovery.details.ServiceCacheListener;
import org.apache.zookeeper.CreateMode;

/** The workloads of src/main.rs, on Curator's ServiceCache. */
class Subscriber implements ServiceCacheListener {
    static final String PATH = "/services/kv";

    final Semaphore changes = new Semaphore(0);
    final ServiceCache<Void> cache;

    Subscriber(CuratorFramework client) throws Exception {
        var discovery = ServiceDiscoveryBuilder.builder(Void.class).client(client).basePath("/services").build();
        cache = discovery.serviceCacheBuilder().name("kv").build();
        cache.addListener(this);
        cache.start();
    }

    @Override
    public void cacheChanged() {
        changes.release();
    }

    @Override
    public void stateChanged(CuratorFramework client, ConnectionState state) {}

    void awaitCount(int count) throws Exception {
        while (cache.getInstances().size() != count) {
            if (!changes.tryAcquire(60, TimeUnit.SECONDS)) {
                throw new TimeoutException();
            }
            changes.drainPermits();
        }
    }

    static CuratorFramework connect(String hosts) throws Exception {
        var client = CuratorFrameworkFactory.newClient(hosts, new RetryOneTime(100));
        client.start();
        client.blockUntilConnected();
        return client;
    }

    static String add(CuratorFramework writer, int number) throws Exception {
        String id = "%036d".formatted(number), path = PATH + "/" + id;
        String json = """
                {"name":"kv","id":"%s","address":"10.0.%d.%d","port":9090,"sslPort":null,"payload":null,\
                "registrationTimeUTC":1,"serviceType":"DYNAMIC","uriSpec":null}\
                """.formatted(id, number / 256, number % 256);
        writer.create().withMode(CreateMode.EPHEMERAL).inBackground().forPath(path, json.getBytes());
        return path;
    }

    static long subscribe(String hosts, int members) throws Exception {
        try (var client = connect(hosts)) {
            long start = System.nanoTime();
            var subscriber = new Subscriber(client);
            subscriber.awaitCount(members);
            long taken = System.nanoTime() - start;
            subscriber.cache.close();
            return taken;
        }
    }

    long join(CuratorFramework writer, int members) throws Exception {
        long start = System.nanoTime();
        String added = add(writer, members);
        awaitCount(members + 1);
        long taken = System.nanoTime() - start;
        writer.delete().forPath(added);
        awaitCount(members);
        Thread.sleep(20);
        return taken;
    }

    public static void main(String[] args) throws Exception {
        int members = Integer.parseInt(args[1]);
        var writer = connect(args[2]);
        writer.create().creatingParentsIfNeeded().forPath(PATH);
        for (int number = 0; number < members; number++) {
            add(writer, number);
        }
        writer.checkExists().forPath(PATH);
        var resident = args[0].equals("join") ? new Subscriber(connect(args[2])) : null;

        for (var input = new Scanner(System.in); input.hasNextLine(); ) {
            long end = (long) (Double.parseDouble(input.nextLine()) * 1e9) + System.nanoTime();
            var times = new ArrayList<Long>();
            do {
                times.add(resident == null ? subscribe(args[2], members) : resident.join(writer, members));
            } while (System.nanoTime() < end);
            times.sort(null);
            System.out.println("{\"units_per_s\": " + 1e9 / times.get(times.size() / 2) + "}");
        }
    }
}
