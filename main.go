// Slipway turns one short record into a Kubernetes cluster that is ready for work.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"regexp"
	"syscall"
	_ "time/tzdata" // Rollout windows name time zones, and a container image may have none.

	"k8s.io/klog/v2"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli"
	"slipway.dev/slipway/internal/entry/rancher"
)

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The first signal cancels ctx and restores the default handler, so that a second signal ends the process.
	context.AfterFunc(ctx, stop)

	// client-go and Helm write to process-wide loggers, which stay silent unless a command asks for them.
	slog.SetDefault(slog.New(slog.DiscardHandler))
	klog.SetSlogLogger(slog.Default())

	// Rancher starts a driver with a port as its only argument.
	if len(os.Args) == 2 && regexp.MustCompile(`^[0-9]+$`).MatchString(os.Args[1]) {
		return exitCode(rancher.Serve(ctx, os.Args[1]))
	}
	return cli.Main(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
}

func exitCode(err error) int {
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, "error:", err)
	if problem.Is(err) {
		return 2
	}
	return 1
}
