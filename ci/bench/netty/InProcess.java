import com.sun.management.OperatingSystemMXBean;
import io.netty.channel.EventLoop;
import io.netty.channel.nio.NioEventLoopGroup;
import io.netty.util.HashedWheelTimer;
import io.netty.util.Timeout;
import io.netty.util.concurrent.Promise;
import java.lang.management.ManagementFactory;
import java.util.Locale;
import java.util.Scanner;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.locks.LockSupport;
import java.util.function.LongSupplier;

/** The workloads of {@code in-process/src/lib.rs} on Netty, with the same sizes, checks, clocks and protocol. */
public final class InProcess {
    private static final int COUNT = 1_000_000;
    private static final int PROMISE_BATCH = 1_000;
    private static final int TASK_BURST = 10_000;

    /** Two counters in the middle of an array, to keep them alone on their cache line. */
    private static final AtomicLongArray TALLY = new AtomicLongArray(32);
    private static final int CALLS = 16;
    private static final int ID_SUM = 17;

    private final EventLoop loop = new NioEventLoopGroup(1).next();
    private HashedWheelTimer wheel;
    private Timeout[] handles;
    private long base;

    public static void main(String[] args) {
        InProcess netty = new InProcess();
        LongSupplier cpuTime = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class)::getProcessCpuTime;
        try {
            switch (args[0]) {
                case "timers" -> {
                    netty.wheel = new HashedWheelTimer(1, TimeUnit.MILLISECONDS, 512);
                    serve(netty::timers, cpuTime);
                }
                case "reschedule" -> {
                    netty.fill();
                    serve(netty::reschedule, cpuTime);
                }
                case "tasks" -> serve(netty::tasks, System::nanoTime);
                case "promises" -> serve(netty::promises, System::nanoTime);
                default -> throw new IllegalArgumentException("unknown workload " + args[0]);
            }
        } catch (RuntimeException failure) {
            failure.printStackTrace();
            System.exit(1);
        }
        // Netty's threads would keep the process alive.
        System.exit(0);
    }

    private static void serve(Runnable pass, LongSupplier clock) {
        Scanner input = new Scanner(System.in);
        while (input.hasNextLine()) {
            long end = (long) (Double.parseDouble(input.nextLine()) * 1e9) + System.nanoTime();
            long start = clock.getAsLong();
            long units = 0;
            do {
                pass.run();
                if (TALLY.getAndSet(CALLS, 0) != COUNT || TALLY.getAndSet(ID_SUM, 0) != COUNT * (COUNT - 1L) / 2) {
                    throw new IllegalStateException("a pass lost or repeated an operation");
                }
                units += COUNT;
            } while (System.nanoTime() < end);
            double rate = units * 1e9 / (clock.getAsLong() - start);
            System.out.printf(Locale.ROOT, "{\"units\":%d,\"units_per_s\":%.1f}%n", units, rate);
        }
    }

    private void timers() {
        for (int next = 0; next < COUNT; next++) {
            long id = next;
            wheel.newTimeout(timeout -> record(id), 1 + scatter(id, 250), TimeUnit.MILLISECONDS);
        }
        awaitTimer(251);
    }

    private void fill() {
        // The wheel has one level and visits a slot's timers on every turn, so it gets a slot for each tick of a delay.
        wheel = new HashedWheelTimer(1, TimeUnit.MILLISECONDS, 1 << 21);
        handles = new Timeout[COUNT];
        for (int id = 0; id < COUNT; id++) {
            handles[id] = scheduleFarOff(id);
        }
        awaitTimer(0);
    }

    private void reschedule() {
        base += COUNT;
        for (int id = 0; id < COUNT; id++) {
            int slot = (int) scatter(base + id, COUNT);
            if (!handles[slot].cancel()) {
                throw new IllegalStateException("a timer could not be cancelled");
            }
            handles[slot] = scheduleFarOff(base + id);
            record(id);
        }
        awaitTimer(0);
    }

    private Timeout scheduleFarOff(long id) {
        return wheel.newTimeout(timeout -> record(id), 600_000 + scatter(~id, 600_000), TimeUnit.MILLISECONDS);
    }

    /** The wheel's thread takes requests in order, so by now it has dealt with every earlier one. */
    private void awaitTimer(long millis) {
        CompletableFuture<Void> fired = new CompletableFuture<>();
        wheel.newTimeout(timeout -> fired.complete(null), millis, TimeUnit.MILLISECONDS);
        fired.join();
    }

    private void tasks() {
        for (int next = 0; next < COUNT; next++) {
            long id = next;
            if (next % TASK_BURST == 0) {
                awaitRecorded(id - 3 * TASK_BURST);
            }
            loop.execute(() -> record(id));
        }
        awaitRecorded(COUNT);
    }

    private void promises() {
        for (int next = 0; next < COUNT; next += PROMISE_BATCH) {
            long first = next;
            loop.execute(() -> promiseBatch(first));
        }
        loop.submit(() -> {}).syncUninterruptibly();
    }

    private void promiseBatch(long first) {
        for (int offset = 0; offset < PROMISE_BATCH; offset++) {
            long id = first + offset;
            Promise<Void> promise = loop.newPromise();
            promise.addListener(done -> record(id));
            promise.setSuccess(null);
        }
    }

    private static void record(long id) {
        TALLY.setPlain(ID_SUM, TALLY.getPlain(ID_SUM) + id);
        TALLY.setRelease(CALLS, TALLY.getPlain(CALLS) + 1);
    }

    private static void awaitRecorded(long count) {
        while (TALLY.get(CALLS) < count) {
            LockSupport.parkNanos(50_000);
        }
    }

    private static long scatter(long number, long bound) {
        long odd = 0x9E3779B97F4A7C15L;
        long mixed = number * odd;
        return (((mixed ^ (mixed >>> 32)) * odd >>> 32) * bound) >>> 32;
    }
}
