// Command ebb runs a node of an ebb cluster, and is the cluster's command line.
// It parses, calls package client or broker, and prints.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/ebb/ebb/cmd/ebb/internal/flags"
	"github.com/ebb/ebb/cmd/ebb/internal/view"
	"github.com/ebb/ebb/internal/release"
)

func main() {
	// The first signal asks a command to wind up, and the second to stop waiting.
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	first, interrupt := context.WithCancel(context.Background())
	second, insist := context.WithCancel(context.Background())
	go func() {
		<-signals
		interrupt()
		<-signals
		insist()
		signal.Stop(signals)
	}()
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, patience: second, signals: signals}
	os.Exit(a.run(first, os.Args[1:]))
}

// app is one invocation of the program.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	// patience bounds the winding up after an interrupt.
	patience context.Context
	// signals has those that count as an interrupt.
	signals chan<- os.Signal

	json bool
	// running is set once the command line is understood. An error before
	// that is one of usage.
	running bool
	// answered is set once stdout has had its document.
	answered bool
}

// heedHangup lets a command wind up when its terminal goes away, unless nohup has started it.
func (a *app) heedHangup() {
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(a.signals, syscall.SIGHUP)
	}
}

func (a *app) run(ctx context.Context, args []string) int {
	root := a.rootCommand()
	root.SetArgs(args)
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitDone
	}
	if !a.running {
		err = usageError{err}
	}
	return a.fail(cmd, err)
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "ebb",
		Short: "A replicated log broker for Kafka clients, whose nodes are easy to empty",
		Long: `ebb is a replicated log broker for Kafka clients, whose nodes are easy to empty.

A flag beats the variable EBB_<FLAG>, which beats the YAML file of --config.
Exit codes: 0 done, 1 failed, 2 wrong usage, 3 the answer is no, 4 outcome unknown, 130 interrupted.`,
		Example: `  ebb demo                        watch a node being drained under traffic
  ebb serve                       start a node on 127.0.0.1:9092
  echo hello | ebb produce greetings
  ebb consume greetings -e
  ebb drain 4 --rate 50MiB/s      exits 0 when node 4 is safe to stop`,
		Version:       version().Version,
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			warnings, err := flags.Fill(cmd)
			for _, warning := range warnings {
				a.notef("ebb: %s", warning)
			}
			a.running = err == nil
			return err
		},
	}
	root.SetFlagErrorFunc(flags.Explain)
	root.AddCommand(
		a.demoCommand(), a.serveCommand(), a.statusCommand(), a.drainCommand(), a.nodeCommand(), a.rebalanceCommand(),
		a.configCommand(), a.topicCommand(), a.produceCommand(), a.consumeCommand(), a.groupCommand(),
		a.txnCommand(), a.userCommand(), a.aclCommand(), a.quotaCommand(), a.securityCommand(), a.auditCommand(),
		a.backupCommand(), a.restoreCommand(), a.upgradeCommand(), a.versionCommand(),
	)
	root.SetOut(a.stdout) // the completion commands keep the writer that they find
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		if cmd.Name() == "completion" {
			cmd.Example = "  source <(ebb completion bash)"
			for _, shell := range cmd.Commands() {
				shell.Example = fmt.Sprintf("  ebb completion %s > ebb.%[1]s", shell.Name())
			}
			parent(cmd)
		}
	}
	flags.RefuseRepeats(root)
	return parent(root)
}

// build says which program this is.
type build struct {
	Version  string        `json:"version"`
	Go       string        `json:"go"`
	Platform string        `json:"platform"`
	MinLevel release.Level `json:"min_level"`
	MaxLevel release.Level `json:"max_level"`
}

func version() build {
	this := release.This()
	return build{
		Version:  this.Version,
		Go:       runtime.Version(),
		Platform: runtime.GOOS + "/" + runtime.GOARCH,
		MinLevel: this.MinLevel,
		MaxLevel: this.MaxLevel,
	}
}

func (a *app) versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print this program's version",
		Example: "  ebb version",
		Args:    arguments(),
		RunE: func(*cobra.Command, []string) error {
			b := version()
			line := view.Linef("ebb %s (%s, %s), for cluster levels %d to %d", b.Version, b.Go, b.Platform, b.MinLevel, b.MaxLevel)
			return answer(a, b, line)
		},
	}
	a.jsonFlag(cmd)
	return cmd
}
