// Package network is the closed network of real machines: a bridge in a network namespace that has no link to the host.
//
// The host and the machines meet only at the ports that Serve opens. Those have one address everywhere, SharedAddress, so
// one kubeconfig or chart URL works on the host, on a machine and in a pod.
package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"
	"sync"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
)

const (
	// SharedAddress is a loopback address, so a request to it can never leave the host. Machines and their pods
	// redirect it to Gateway.
	SharedAddress = "127.77.0.1"
	// Gateway is the bridge's address. Its range is reserved for tests, so no pod or Service range is likely to overlap it.
	Gateway = "198.18.0.1"

	prefixLength = 16
	bridgeName   = "bridge"
)

// Namespace is a network namespace. It lasts until it is closed and its last process has ended.
type Namespace struct {
	handle netns.NsHandle
}

func newNamespace() (*Namespace, error) {
	ns := &Namespace{}
	err := onThread(func() (err error) {
		ns.handle, err = netns.New()
		if err != nil {
			return fmt.Errorf("making a network namespace: %w", err)
		}
		return netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}})
	})
	return ns, err
}

// Do calls a function in the namespace. The sockets and processes that it makes stay there.
func (ns *Namespace) Do(call func() error) error {
	return onThread(func() error {
		if err := netns.Set(ns.handle); err != nil {
			return err
		}
		return call()
	})
}

// Close releases the namespace. Nothing may use it any more.
func (ns *Namespace) Close() { _ = ns.handle.Close() }

// onThread calls a function that changes its thread's network namespace, and changes that back.
func onThread(call func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		original, err := netns.Get()
		if err != nil {
			done <- err
			return
		}
		err = call()
		// A thread that stays locked ends with its goroutine, and so cannot run another in the wrong namespace.
		if netns.Set(original) == nil {
			runtime.UnlockOSThread()
		}
		done <- errors.Join(err, original.Close())
	}()
	return <-done
}

// Network is one bridge. It lasts as long as this process.
type Network struct {
	// Resolver is the DNS server for machines. Unless OpenOutbound was called, it refuses every query.
	Resolver string

	namespace *Namespace
	bridge    *netlink.Bridge

	mu   sync.Mutex
	last netip.Addr
}

// New makes a network with no machines.
func New() (*Network, error) {
	namespace, err := newNamespace()
	if err != nil {
		return nil, err
	}
	n := &Network{Resolver: Gateway, namespace: namespace, last: netip.MustParseAddr(Gateway)}
	// Without an address of its own, a bridge takes that of one of its ports, and so changes it as machines come and go.
	n.bridge = &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs()}
	n.bridge.Name, n.bridge.HardwareAddr = bridgeName, net.HardwareAddr{0x02, 0, 0, 0, 0, 1}
	return n, namespace.Do(func() error {
		if err := netlink.LinkAdd(n.bridge); err != nil {
			return fmt.Errorf("making a bridge: %w", err)
		}
		// A router with no route answers "unreachable" at once, where a plain host would drop the packet. The answers have
		// no rate limit, because those to CoreDNS's health checks would use it up.
		return errors.Join(configure(bridgeName, n.last),
			os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0), os.WriteFile("/proc/sys/net/ipv4/icmp_ratemask", []byte("0"), 0))
	})
}

// Attach makes a namespace whose eth0 is on the bridge, and returns it with its address. No address is used twice.
func (n *Network) Attach() (*Namespace, netip.Addr, error) {
	n.mu.Lock()
	n.last = n.last.Next()
	address := n.last
	n.mu.Unlock()

	ns, err := newNamespace()
	if err != nil {
		return nil, address, err
	}
	veth := &netlink.Veth{LinkAttrs: netlink.NewLinkAttrs(), PeerName: "eth0", PeerNamespace: netlink.NsFd(ns.handle)}
	veth.Name, veth.MasterIndex, veth.Flags = fmt.Sprintf("v%x", address.AsSlice()), n.bridge.Index, net.FlagUp
	err = n.namespace.Do(func() error { return netlink.LinkAdd(veth) })
	if err == nil {
		err = ns.Do(func() error {
			return errors.Join(configure("eth0", address), netlink.RouteAdd(&netlink.Route{Gw: net.ParseIP(Gateway)}))
		})
	}
	if err != nil {
		ns.Close()
		return nil, address, fmt.Errorf("connecting a machine to the bridge: %w", err)
	}
	return ns, address, nil
}

func configure(name string, address netip.Addr) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	prefix := &net.IPNet{IP: address.AsSlice(), Mask: net.CIDRMask(prefixLength, 32)}
	return errors.Join(netlink.AddrAdd(link, &netlink.Addr{IPNet: prefix}), netlink.LinkSetUp(link))
}

// Dial connects from the bridge to an IP address and port.
func (n *Network) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = n.namespace.Do(func() (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Listen opens a port of Gateway, which only machines and their pods can reach.
func (n *Network) Listen(port int) (listener net.Listener, err error) {
	err = n.namespace.Do(func() (err error) {
		listener, err = net.Listen("tcp", fmt.Sprint(Gateway, ":", port))
		return err
	})
	return listener, err
}
