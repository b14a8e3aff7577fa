import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.PooledByteBufAllocator;
import io.netty.channel.Channel;
import io.netty.channel.ChannelHandler;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.ChannelInitializer;
import io.netty.channel.ChannelOption;
import io.netty.channel.FixedRecvByteBufAllocator;
import io.netty.channel.nio.NioEventLoopGroup;
import io.netty.channel.socket.nio.NioServerSocketChannel;
import io.netty.handler.codec.LengthFieldBasedFrameDecoder;
import io.netty.handler.codec.LengthFieldPrepender;
import java.net.InetSocketAddress;

/**
 * An echo server on one Netty event loop, with the stock codecs: {@code Echo IP:PORT --mode bytes|frames}.
 * It uses NIO, because Debian does not ship Netty's native epoll library.
 */
public final class Echo {
    private static final int HEADER = 4;
    private static final int MAX_FRAME = 16 << 20;
    private static final int READ_SIZE = 64 << 10;

    public static void main(String[] args) throws InterruptedException {
        String[] address = args[0].split(":");
        boolean frames = args[2].equals("frames");
        ChannelHandler prepender = new LengthFieldPrepender(HEADER);
        ChannelHandler reply = new Reply();
        Channel server = new ServerBootstrap()
                .group(new NioEventLoopGroup(1))
                .channel(NioServerSocketChannel.class)
                .childOption(ChannelOption.TCP_NODELAY, true)
                .childOption(ChannelOption.ALLOCATOR, PooledByteBufAllocator.DEFAULT)
                .childOption(ChannelOption.RCVBUF_ALLOCATOR, new FixedRecvByteBufAllocator(READ_SIZE))
                .childHandler(new ChannelInitializer<Channel>() {
                    @Override
                    protected void initChannel(Channel channel) {
                        if (frames) {
                            channel.pipeline().addLast(
                                    new LengthFieldBasedFrameDecoder(HEADER + MAX_FRAME, 0, HEADER, 0, HEADER),
                                    prepender);
                        }
                        channel.pipeline().addLast(reply);
                    }
                })
                .bind(address[0], Integer.parseInt(address[1]))
                .sync()
                .channel();
        System.out.println("listening on " + address[0] + ":" + ((InetSocketAddress) server.localAddress()).getPort());
        server.closeFuture().sync();
    }

    /** Writes each message back with no promise, and flushes once for each batch of reads. */
    @ChannelHandler.Sharable
    private static final class Reply extends ChannelInboundHandlerAdapter {
        @Override
        public void channelRead(ChannelHandlerContext context, Object message) {
            context.write(message, context.voidPromise());
        }

        @Override
        public void channelReadComplete(ChannelHandlerContext context) {
            context.flush();
        }
    }
}
