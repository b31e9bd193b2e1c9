package network

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
)

// Shared returns the host:port of a port of SharedAddress.
func Shared(port int) string { return fmt.Sprint(SharedAddress, ":", port) }

// Serve calls handle for each connection to a port of SharedAddress, from the host or from a machine. The function that
// it returns closes the port, cancels the handlers' context and waits for them.
func (n *Network) Serve(port int, handle func(context.Context, net.Conn)) (stop func(), err error) {
	host, err := net.Listen("tcp", Shared(port))
	if err != nil {
		return nil, err
	}
	gateway, err := n.Listen(port)
	if err != nil {
		return nil, errors.Join(err, host.Close())
	}
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	for _, listener := range []net.Listener{host, gateway} {
		wg.Go(func() {
			for {
				conn, err := listener.Accept()
				if err != nil {
					return
				}
				wg.Go(func() {
					defer func() { _ = conn.Close() }()
					handle(ctx, conn)
				})
			}
		})
	}
	return func() {
		_, _ = host.Close(), gateway.Close()
		cancel()
		wg.Wait()
	}, nil
}

// Forward serves a port of SharedAddress by connecting to a server on the host.
func (n *Network) Forward(port int, target string) (stop func(), err error) {
	return n.Serve(port, func(ctx context.Context, client net.Conn) {
		if server, err := new(net.Dialer).DialContext(ctx, "tcp", target); err == nil {
			splice(ctx, client, server)
		}
	})
}

// splice copies both ways until either side or the context ends, and then closes both connections.
func splice(ctx context.Context, client, server net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var wg sync.WaitGroup
	wg.Go(func() { _, _ = io.Copy(client, server); cancel() })
	wg.Go(func() { _, _ = io.Copy(server, client); cancel() })
	<-ctx.Done()
	_, _ = client.Close(), server.Close()
	wg.Wait()
}
