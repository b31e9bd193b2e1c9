// Slipway turns one short record into a Kubernetes cluster that is ready for work.
package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	_ "time/tzdata" // Rollout windows name time zones, and a container image may have none.

	"k8s.io/klog/v2"

	"slipway.dev/slipway/internal/cli"
)

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The first signal lets the work wind down. A second one ends the process.
	context.AfterFunc(ctx, stop)

	// client-go and Helm write to process-wide loggers, which stay silent unless a command asks for them.
	slog.SetDefault(slog.New(slog.DiscardHandler))
	klog.SetSlogLogger(slog.Default())

	return cli.Main(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
}
