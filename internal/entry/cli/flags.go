package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"slipway.dev/slipway/internal/entry/cli/ui"
)

// takes checks a command's arguments, and names the one that is missing. As in a usage line, the last may be written
// [OPTIONAL] or REPEATED....
func takes(names ...string) cobra.PositionalArgs {
	least, repeated := len(names), false
	if least > 0 {
		last := names[least-1]
		repeated = strings.HasSuffix(last, "...")
		if strings.HasPrefix(last, "[") {
			least--
		}
	}
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("%s is missing; the usage is %q", strings.TrimSuffix(names[len(args)], "..."), cmd.UseLine())
		case len(args) > len(names) && !repeated:
			return fmt.Errorf("unexpected argument %q; the usage is %q", args[len(names)], cmd.UseLine())
		}
		return nil
	}
}

func addOutputFlag(cmd *cobra.Command, format *ui.Format) {
	cmd.Flags().VarP(format, "output", "o", "print json or yaml")
	_ = cmd.RegisterFlagCompletionFunc("output", oneOf("json", "yaml"))
}

func addTimeoutFlag(cmd *cobra.Command, timeout *time.Duration) {
	cmd.Flags().DurationVar(timeout, "timeout", time.Hour, "stop waiting after this long; 0 for no limit")
}

func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout <= 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, timeout)
}
