package cli

import (
	"context"
	"log/slog"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/internal/entry/operator"
)

type operatorOptions struct {
	operator.Options
	logFormat   string
	memoryLimit resource.QuantityValue
}

func newOperatorCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	o := operatorOptions{Options: operator.DefaultOptions()}
	cmd := &cobra.Command{
		Use:   "operator",
		Short: "Keep every record's cluster as written, and run rollouts",
		Long: `Run the operator, which works on the records, channels and rollouts that are applied by
kubectl or GitOps, repairs drift, and notices clusters that stop answering.

"slipway init --operator" installs it in the admin cluster. Several may run for one
shard, and they share its work.`,
		Example: `  slipway operator --log-format text
  slipway operator --shard eu --metrics-address :8080 --metrics-auth`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), streams, admin) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.Shard, "shard", "", "serve the records, channels and rollouts with this slipway.dev/shard label (default those without one)")
	flags.DurationVar(&o.DriftInterval, "drift-interval", o.DriftInterval, "the longest time between two repairs of a cluster")
	flags.DurationVar(&o.ProbeInterval, "probe-interval", o.ProbeInterval, "the longest time between two probes of a cluster")
	flags.IntVar(&o.Concurrency, "concurrency", o.Concurrency, "how many changed clusters may begin work at once")
	flags.DurationVar(&o.LeaseDuration, "lease-duration", o.LeaseDuration, "how long others wait for this operator if it dies")
	o.memoryLimit.Quantity = *resource.NewQuantity(o.MemoryLimit, resource.BinarySI)
	flags.Var(&o.memoryLimit, "memory-limit", "take on less work at once rather than use more than this")
	flags.StringVar(&o.HealthAddress, "health-address", "", "serve /healthz and /readyz here, such as :8081")
	flags.StringVar(&o.MetricsAddress, "metrics-address", "", "serve /metrics here, such as :8080")
	flags.StringVar(&o.ProfileAddress, "profile-address", "", "serve /debug/pprof here with no login, such as 127.0.0.1:6060")
	flags.BoolVar(&o.MetricsAuth, "metrics-auth", false, "serve metrics over TLS, to callers whom the admin cluster allows to get /metrics")
	flags.StringVar(&o.MetricsCertDir, "metrics-cert-dir", "", "the folder of the metrics' tls.crt and tls.key (default self-signed)")
	flags.StringVar(&o.Gateway.URL, "gateway-url", "", "serve agents, which dial this https:// URL")
	flags.StringVar(&o.GatewayAddress, "gateway-address", "", "serve them on this `IP:port`, which other operators must reach too")
	flags.StringVar(&o.Gateway.CA, "gateway-ca", o.Gateway.CA, "who vouches for that URL: own, PEM certificates, or empty for the system's")
	flags.StringVar(&o.Gateway.Image, "agent-image", "", "the image that new agents run")
	flags.StringVar(&o.logFormat, "log-format", "json", "json or text")
	_ = cmd.RegisterFlagCompletionFunc("log-format", oneOf("json", "text"))
	_ = cmd.MarkFlagDirname("metrics-cert-dir")
	return cmd
}

func (o *operatorOptions) run(ctx context.Context, streams *ui.Streams, admin *admincluster.Connector) error {
	if admin.NamespaceFlag != "" {
		return problem.Field("--namespace", "the operator serves every namespace; divide the fleet with --shard")
	}
	level := &slog.HandlerOptions{Level: streams.LogLevel()}
	switch o.logFormat {
	case "json":
		o.Logger = slog.New(slog.NewJSONHandler(streams.Err, level))
	case "text":
		o.Logger = slog.New(slog.NewTextHandler(streams.Err, level))
	default:
		return problem.Field("--log-format", "use json or text, not %q", o.logFormat)
	}
	o.MemoryLimit = o.memoryLimit.Value()
	if err := o.Validate(); err != nil {
		return err
	}
	conn, err := admin.Connect(ctx)
	if err != nil {
		return err
	}
	klog.SetSlogLogger(o.Logger)
	ctrllog.SetLogger(logr.FromSlogHandler(o.Logger.Handler()))
	return operator.Run(ctx, conn.Config, o.Options)
}
