import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.util.*;
import org.apache.thrift.*;
import org.apache.thrift.protocol.*;
import org.apache.thrift.server.*;
import org.apache.thrift.transport.*;
import org.apache.thrift.transport.layered.TFramedTransport;
import tickwire.interop.*;

/** The Java end of mirror.thrift, on Apache's library. Its commands are those of peer.py. */
public class Peer {
    public static void main(String[] args) throws Exception {
        if (args[0].equals("serve")) {
            serve();
        }
        for (String target : Arrays.copyOfRange(args, 1, args.length)) {
            try {
                call(target.split("/", -1));
                System.out.println(target + " ok");
            } catch (TApplicationException exception) {
                System.out.println(target + " " + exception.getMessage());
            }
        }
    }

    static TProtocolFactory protocols(String name) {
        return name.equals("binary") ? new TBinaryProtocol.Factory() : new TCompactProtocol.Factory();
    }

    static TTransportFactory transports(String name) {
        return name.equals("framed") ? new TFramedTransport.Factory() : new TTransportFactory();
    }

    static void serve() throws Exception {
        for (String protocol : List.of("binary", "compact")) {
            for (String service : List.of("", "Mirror")) {
                for (String transport : List.of("framed", "buffered")) {
                    var simple = new TServerSocket(loopback());
                    var pool = new TServerSocket(loopback());
                    var target = "/" + protocol + "/" + transport + "/" + service;
                    start(simple.getServerSocket().getLocalPort() + target, new TSimpleServer(
                        set(new TServer.Args(simple), protocol, transport, service)));
                    start(pool.getServerSocket().getLocalPort() + target, new TThreadPoolServer(
                        set(new TThreadPoolServer.Args(pool), protocol, transport, service)));
                }
                // These three can only be framed.
                var single = new TNonblockingServerSocket(loopback());
                var hsha = new TNonblockingServerSocket(loopback());
                var selector = new TNonblockingServerSocket(loopback());
                var target = "/" + protocol + "/framed/" + service;
                start(single.getPort() + target, new TNonblockingServer(
                    set(new TNonblockingServer.Args(single), protocol, "framed", service)));
                start(hsha.getPort() + target, new THsHaServer(
                    set(new THsHaServer.Args(hsha), protocol, "framed", service)));
                start(selector.getPort() + target, new TThreadedSelectorServer(
                    set(new TThreadedSelectorServer.Args(selector), protocol, "framed", service)));
            }
        }
        System.out.println("ready");
        System.in.readAllBytes();
        System.exit(0);
    }

    static InetSocketAddress loopback() {
        return new InetSocketAddress("127.0.0.1", 0);
    }

    static <T extends TServer.AbstractServerArgs<?>> T set(T args, String protocol, String transport, String service) {
        TProcessor processor = new Mirror.Processor<>(new Reflector());
        if (!service.isEmpty()) {
            var multiplexer = new TMultiplexedProcessor();
            multiplexer.registerProcessor(service, processor);
            multiplexer.registerProcessor("Greeter", new Greeter.Processor<>(new Reflector()));
            processor = multiplexer;
        }
        args.processor(processor).protocolFactory(protocols(protocol)).transportFactory(transports(transport));
        return args;
    }

    static void start(String target, TServer server) {
        new Thread(server::serve).start();
        System.out.println(target);
    }

    static void call(String[] target) throws Exception {
        var socket = new TSocket(new TConfiguration(), "127.0.0.1", Integer.parseInt(target[0]), 30_000);
        try (var stream = transports(target[2]).getTransport(socket)) {
            stream.open();
            var protocol = protocols(target[1]).getProtocol(stream);
            var service = target[3];
            var mirror = new Newer.Client(service.isEmpty() ? protocol : new TMultiplexedProtocol(protocol, service));
            mirror.ping();
            same(mirror.add(-1, 1L << 40), (1L << 40) - 1);
            same(mirror.sample(), Reflector.SAMPLE);
            same(mirror.reflect(Reflector.SAMPLE), Reflector.SAMPLE);
            same(List.of(mirror.isSample(Reflector.SAMPLE), mirror.isSample(new Everything())), List.of(true, false));
            var bytes = new byte[300_000];
            new Random(1).nextBytes(bytes);
            same(mirror.reverse(ByteBuffer.wrap(bytes)), new Reflector().reverse(ByteBuffer.wrap(bytes)));
            mirror.fail(0);
            same(thrown(() -> mirror.fail(1)), new Refused("不行", 403));
            same(thrown(() -> mirror.fail(2)), new Missing(List.of("a", "b")));
            same(thrown(() -> mirror.fail(3)), TApplicationException.INTERNAL_ERROR);
            same(thrown(() -> mirror.unheardOf(Reflector.SAMPLE)), TApplicationException.UNKNOWN_METHOD);
            mirror.note("一");
            mirror.note("two");
            same(mirror.takeNotes(), List.of("一", "two"));
            if (!service.isEmpty()) {
                same(new Greeter.Client(new TMultiplexedProtocol(protocol, "Greeter")).greet("java"), "hello, java");
            }
        }
    }

    interface Attempt {
        void run() throws TException;
    }

    /** The exception, or for an application exception its type. */
    static Object thrown(Attempt attempt) {
        try {
            attempt.run();
            return "nothing";
        } catch (TException exception) {
            return exception instanceof TApplicationException application ? application.getType() : exception;
        }
    }

    static void same(Object found, Object expected) {
        if (!found.equals(expected)) {
            throw new AssertionError("expected " + expected + ", but got " + found);
        }
    }
}
