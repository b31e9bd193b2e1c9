package network

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/vishvananda/netlink"

	"slipway.dev/slipway/sandbox/internal/process"
	"slipway.dev/slipway/sandbox/internal/programs"
)

const (
	outboundRange    = "198.19.0.0/24"
	outboundResolver = "198.19.0.3"
)

// On a cloud's machine, a link-local address would give pods the host's credentials.
const outboundRules = `table ip outbound {
	chain forward {
		type filter hook forward priority filter
		ip daddr 169.254.0.0/16 reject
	}
	chain postrouting {
		type nat hook postrouting priority srcnat
		oifname tap0 masquerade
	}
}
`

// OpenOutbound lets machines connect to what the host can, apart from its loopback and link-local addresses. slirp4netns
// turns their packets into ordinary sockets of its own, so the host needs no route or firewall rule.
func (n *Network) OpenOutbound(ctx context.Context, group *process.Group, root programs.Root, log string) (*process.Process, error) {
	err := n.namespace.Do(func() error {
		nft := root.Command(ctx, "/usr/sbin/nft", "-f", "-")
		nft.Stdin = strings.NewReader(outboundRules)
		return process.Run(nft)
	})
	if err != nil {
		return nil, err
	}
	loader, args, err := root.OnHost("/usr/bin/slirp4netns", "--configure", "--disable-host-loopback", "--cidr="+outboundRange,
		"--netns-type=path", fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), n.namespace.handle), "tap0")
	if err != nil {
		return nil, err
	}
	slirp, err := group.Start(process.Spec{Path: loader, Args: args, Log: log})
	if err != nil {
		return nil, err
	}
	n.Resolver = outboundResolver
	return slirp, slirp.Await(ctx, func(context.Context) error {
		return n.namespace.Do(func() error {
			_, err := netlink.LinkByName("tap0")
			return err
		})
	})
}
