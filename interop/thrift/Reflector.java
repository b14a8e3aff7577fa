import java.nio.ByteBuffer;
import java.util.*;
import java.util.stream.IntStream;
import tickwire.interop.*;

/** The handler of mirror.thrift. */
class Reflector implements Mirror.Iface, Greeter.Iface {
    static final Everything SAMPLE = new Everything()
        .setYes(true)
        .setNo(false)
        .setTiny(Byte.MIN_VALUE)
        .setSmall(Short.MIN_VALUE)
        .setMedium(Integer.MAX_VALUE)
        .setLarge(Long.MIN_VALUE)
        .setReal(-1234.5678e-9)
        .setText("张三 é 🦀")
        .setBlob(new byte[] {0, -1, -128, 10})
        .setColour(Colour.BLUE)
        .setStamp(1_800_000_000_000L)
        .setPoint(new Point(-3, 4))
        .setChoice(Choice.number(-64))
        .setTree(new Tree("root", List.of(new Tree("leaf", List.of()))))
        .setFlags(List.of(true, false, true))
        .setTags(Set.of("a", ""))
        .setNames(Map.of(-1, "minus", 1, "plus"))
        .setNested(Map.of("deep", List.of(Map.of(Colour.GREEN, Set.of(-1L, 1L << 40)), Map.of())))
        .setByReal(Map.of(0.5, ByteBuffer.wrap(new byte[] {'h', 'a', 'l', 'f'})))
        .setNothing(Map.of())
        .setPreset(7)
        .setMany(IntStream.range(-10, 10).mapToObj(n -> (short) (n * 1000)).toList());

    private final List<String> notes = new ArrayList<>();

    public void ping() {}

    public long add(int a, long b) {
        return a + b;
    }

    public Everything sample() {
        return SAMPLE;
    }

    public boolean isSample(Everything value) {
        return SAMPLE.equals(value);
    }

    public Everything reflect(Everything value) {
        return value;
    }

    public ByteBuffer reverse(ByteBuffer bytes) {
        var reversed = new byte[bytes.remaining()];
        for (int index = reversed.length - 1; index >= 0; index--) {
            reversed[index] = bytes.get();
        }
        return ByteBuffer.wrap(reversed);
    }

    public void fail(int how) throws Refused, Missing {
        switch (how) {
            case 1 -> throw new Refused("不行", 403);
            case 2 -> throw new Missing(List.of("a", "b"));
            case 3 -> throw new IllegalStateException("an undeclared failure");
            default -> {}
        }
    }

    public synchronized void note(String text) {
        notes.add(text);
    }

    public synchronized List<String> takeNotes() {
        var taken = List.copyOf(notes);
        notes.clear();
        return taken;
    }

    public String greet(String name) {
        return "hello, " + name;
    }
}
