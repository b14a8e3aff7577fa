//! Setting and reading [`SocketOptions`].

use std::io;

use socket2::{Socket, TcpKeepalive};

use crate::platform::{KeepAlive, SocketOptions};

/// Sets the options of a connection, or those that a listener's connections inherit.
pub(super) fn apply(socket: &Socket, options: &SocketOptions) -> io::Result<()> {
    socket.set_tcp_nodelay(options.no_delay)?;
    if let Some(KeepAlive { idle, interval, probes }) = options.keep_alive {
        let probing = TcpKeepalive::new().with_time(idle).with_interval(interval);
        socket.set_tcp_keepalive(&probing.with_retries(probes)).map_err(naming("keep_alive"))?;
    }
    size_buffers(socket, options.send_buffer, options.receive_buffer)?;
    if options.linger.is_some() {
        socket.set_linger(options.linger).map_err(naming("linger"))?;
    }
    if options.user_timeout.is_some() {
        #[cfg(target_os = "linux")]
        socket.set_tcp_user_timeout(options.user_timeout).map_err(naming("user_timeout"))?;
        #[cfg(not(target_os = "linux"))]
        return Err(naming("user_timeout")(io::ErrorKind::Unsupported.into()));
    }
    Ok(())
}

/// Sets the options that decide who else may bind the address.
pub(super) fn apply_sharing(socket: &Socket, options: &SocketOptions) -> io::Result<()> {
    #[cfg(unix)]
    socket.set_reuse_address(options.reuse_address)?;
    if options.reuse_port {
        share_port(socket)?;
    }
    Ok(())
}

pub(super) fn share_port(socket: &Socket) -> io::Result<()> {
    #[cfg(unix)]
    return socket.set_reuse_port(true).map_err(naming("reuse_port"));
    #[cfg(not(unix))]
    return Err(naming("reuse_port")(io::ErrorKind::Unsupported.into()));
}

pub(super) fn size_buffers(
    socket: &Socket,
    send: Option<usize>,
    receive: Option<usize>,
) -> io::Result<()> {
    if let Some(size) = send {
        socket.set_send_buffer_size(size.min(i32::MAX as usize)).map_err(naming("send_buffer"))?;
    }
    if let Some(size) = receive {
        let size = size.min(i32::MAX as usize);
        socket.set_recv_buffer_size(size).map_err(naming("receive_buffer"))?;
    }
    Ok(())
}

pub(super) fn read(socket: &Socket) -> io::Result<SocketOptions> {
    #[cfg_attr(not(target_os = "linux"), expect(unused_mut))]
    let mut options = SocketOptions {
        no_delay: socket.tcp_nodelay()?,
        reuse_address: socket.reuse_address()?,
        only_v6: socket.local_addr()?.is_ipv6() && socket.only_v6()?,
        send_buffer: Some(socket.send_buffer_size()?),
        receive_buffer: Some(socket.recv_buffer_size()?),
        linger: socket.linger()?,
        ..SocketOptions::default()
    };
    #[cfg(target_os = "linux")]
    {
        options.reuse_port = socket.reuse_port()?;
        options.user_timeout = socket.tcp_user_timeout()?;
        if socket.keepalive()? {
            options.keep_alive = Some(KeepAlive {
                idle: socket.tcp_keepalive_time()?,
                interval: socket.tcp_keepalive_interval()?,
                probes: socket.tcp_keepalive_retries()?,
            });
        }
    }
    Ok(options)
}

fn naming(option: &'static str) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("socket option {option}: {error}"))
}
