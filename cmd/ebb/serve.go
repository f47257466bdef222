package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebb/ebb/broker"
	"github.com/ebb/ebb/cmd/ebb/internal/flags"
	"github.com/ebb/ebb/internal/units"
)

// gcPercent is below Go's default because a node's heap is mostly buffers, which cost the collector next to nothing.
const gcPercent = 40

func (a *app) serveCommand() *cobra.Command {
	var (
		cfg               broker.Config
		onStop, logFormat string
		logLevel          slog.Level
		stopTimeout       time.Duration
		secure            func() error
		listen            func()
	)
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a node",
		Long: `Run a node. An empty one without --join founds a cluster. In production give every
node the same --join list. SIGTERM or Ctrl-C hands the node's work over and then stops
it; a second signal stops it at once. The node takes up its certificates, authorities
and cluster secret when their files change, and on SIGHUP.`,
		Example: `  ebb serve
  ebb serve --data-dir ebb-2 --listen 127.0.0.1:9093 --join 127.0.0.1:9092
  ebb serve --config /etc/ebb.yaml`,
		Args: arguments(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			// From here on a hangup does not end the process. One that comes during the start waits for its end.
			hangups := make(chan os.Signal, 1)
			signal.Notify(hangups, syscall.SIGHUP)
			options := &slog.HandlerOptions{Level: logLevel}
			cfg.Logger = slog.New(slog.NewTextHandler(a.stderr, options))
			if logFormat == "json" {
				cfg.Logger = slog.New(slog.NewJSONHandler(a.stderr, options))
			}
			listen()
			if err := secure(); err != nil {
				return err
			}
			if os.Getenv("GOGC") == "" {
				debug.SetGCPercent(gcPercent)
			}
			cfg.DrainOnStop = onStop == "drain"
			return a.serve(cmd.Context(), cfg, stopTimeout, hangups)
		},
	}
	set := cmd.Flags()
	set.SortFlags = false
	set.Var(flags.Value(&cfg.ID, "N", "", flags.Node),
		"id", "the node's id (default: the directory's own, else the lowest that was never used)")
	set.Var(flags.Value(&cfg.DataDir, "DIR", "./ebb-data", flags.Path), "data-dir", "where the node keeps everything")
	set.StringVar(&cfg.Rack, "rack", "", "`NAME` of the rack or zone, over which replicas are spread")
	set.Var(flags.Value(&cfg.Listen, "HOST:PORT", "127.0.0.1:9092", flags.Text), "listen", "where to serve Kafka clients and HTTP")
	set.StringVar(&cfg.Advertise, "advertise", "", "the `HOST:PORT` that clients are told (default: that of --listen)")
	set.StringVar(&cfg.PeerListen, "peer-listen", "", "the `HOST:PORT` for other nodes (default: the client port + 1000)")
	set.StringVar(&cfg.PeerAdvertise, "peer-advertise", "", "the `HOST:PORT` that other nodes are told")
	set.Var(flags.List(&cfg.Join, "ADDR,...", flags.Text), "join", "client addresses of the cluster's nodes")
	set.Var(flags.Value(&cfg.MaxDisk, "SIZE", "", units.ParseSize), "max-disk", "what the node may use (default: its file system)")
	set.Var(flags.Value(&onStop, "handover|drain", "handover", flags.OneOf("handover", "drain")),
		"on-stop", "on a signal, give up leaderships only, or all data too")
	set.Var(flags.Value(&stopTimeout, "DURATION", "10m", units.ParseDuration), "stop-timeout", "how long a clean stop may take")
	set.BoolVar(&cfg.RecoverQuorum, "recover-quorum", false, "rebuild the quorum from this node alone, when most voters are gone for good")
	secure = securityFlags(set, &cfg.Security)
	listen = listenerFlags(set, &cfg)
	set.Var(flags.Value(&logLevel, "LEVEL", "info", parseLevel), "log-level", "debug, info, warn or error")
	set.Var(flags.Value(&logFormat, "text|json", "text", flags.OneOf("text", "json")),
		"log-format", "how the log on standard error is written")
	set.BoolVar(&cfg.Pprof, "pprof", false, "serve Go's profiles under /debug/pprof/")
	configFlag(cmd)
	flags.TypedOnly(set, "recover-quorum")
	return cmd
}

func parseLevel(s string) (level slog.Level, err error) {
	s, err = flags.OneOf("debug", "info", "warn", "error")(s)
	if err == nil {
		err = level.UnmarshalText([]byte(s))
	}
	return level, err
}

func (a *app) serve(ctx context.Context, cfg broker.Config, stopTimeout time.Duration, hangups <-chan os.Signal) error {
	node, err := broker.Start(ctx, cfg)
	if errors.Is(err, broker.ErrConfig) {
		return usageError{err}
	}
	if err != nil {
		return err
	}
	var reloading sync.WaitGroup
	defer reloading.Wait()
	reloading.Go(func() { reloadOn(hangups, node) })
	select {
	case <-node.Done():
		cause := node.Err()
		if err := node.Close(); cause == nil {
			return err
		}
		return cause
	case <-ctx.Done():
	}
	stopping, cancel := context.WithTimeout(a.patience, stopTimeout)
	defer cancel()
	if err := node.Stop(stopping); err != nil {
		// Not wrapped: a stop that is cut short has failed, whatever cut it.
		return fmt.Errorf("node %d did not stop cleanly: %s; `ebb status` shows what waits for its return", node.ID(), err.Error())
	}
	return nil
}

// reloadOn has the node read its files at each signal, until it has ended.
func reloadOn(hangups <-chan os.Signal, node *broker.Node) {
	for {
		select {
		case <-hangups:
			_ = node.Reload() // The node logs what it refuses.
		case <-node.Done():
			return
		}
	}
}
