// Package process runs the sandbox's programs so that none outlives it.
package process

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
)

// Group is a process group that is killed when this process ends, however it ends.
//
// Its leader is a shell that waits on a pipe from this process and then kills its own group. Unlike a
// parent-death signal, that does not depend on Linux or on which thread started a program.
type Group struct {
	leader *exec.Cmd
	pipe   io.Closer

	mu    sync.Mutex
	ports map[int]bool
}

// NewGroup starts an empty group.
func NewGroup() (*Group, error) {
	// The kernel sends SIGHUP to an orphaned group that has a stopped member, such as a hung API server.
	leader := exec.Command("/bin/sh", "-c", "trap '' HUP INT TERM; read _; kill -s KILL 0")
	leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	pipe, err := leader.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := leader.Start(); err != nil {
		return nil, fmt.Errorf("starting the watchdog: %w", err)
	}
	return &Group{leader: leader, pipe: pipe, ports: map[int]bool{}}, nil
}

// Close kills whatever still runs in the group.
func (g *Group) Close() {
	_ = g.pipe.Close()
	_ = g.leader.Wait() // It kills itself with the rest.
}

// Port reserves a free loopback port until Release. It lies below the range that kernels give to outgoing
// connections, so it stays free while a program starts or is stopped.
func (g *Group) Port() (int, error) {
	const first, last = 12000, 29999
	g.mu.Lock()
	defer g.mu.Unlock()
	var err error
	for range 200 {
		port := first + rand.IntN(last-first)
		if g.ports[port] {
			continue
		}
		var listener net.Listener
		listener, err = net.Listen("tcp", Loopback(port))
		if err == nil {
			g.ports[port] = true
			return port, listener.Close()
		}
	}
	return 0, fmt.Errorf("no port is free from %d to %d: %w", first, last, err)
}

// Release frees a port that Port reserved.
func (g *Group) Release(port int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.ports, port)
}

// Loopback returns the host:port of a port on this machine.
func Loopback(port int) string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
}
