package main

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker"
	"github.com/ebb/ebb/internal/await"
)

// patience bounds a wait for something that takes a moment on an idle machine.
const patience = time.Minute

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"ebb": main}) }

// cluster is the nodes that one script has started, in order.
type cluster struct{ nodes []*broker.Node }

// pipesKey has the open pipes of one script, by name.
type pipesKey struct{}

type clusterKey struct{}

func TestScripts(t *testing.T) {
	// A script without nodes talks to this, and not to whatever has port 9092.
	nobody := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	t.Cleanup(nobody.Close)
	if signal.Ignored(syscall.SIGHUP) { // The commands would inherit that from a test which runs under nohup.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("EBB_BROKERS", nobody.Listener.Addr().String())
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Values[clusterKey{}] = &cluster{}
			env.Values[pipesKey{}] = map[string]*os.File{}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"nodes": startNodes, "secured-node": startSecured, "crash": crashNode, "exits": exits, "until": until, "noise": noise,
			"stored-node": unpackNode, "level1-node": mockLevel1, "open-pipe": openPipe, "close-pipe": closePipe,
			"pending-offset": pendOffset,
		},
	})
}

func number(ts *testscript.TestScript, s string) int {
	n, err := strconv.Atoi(s)
	ts.Check(err)
	return n
}

// nodes N [RACK] starts N more nodes, and points the commands at node 1.
func startNodes(ts *testscript.TestScript, _ bool, args []string) {
	c := ts.Value(clusterKey{}).(*cluster)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for range number(ts, args[0]) {
		id := strconv.Itoa(len(c.nodes) + 1)
		// With a limit of its own, a node receives copies however full the machine's disk is.
		cfg := broker.Config{DataDir: ts.MkAbs("node" + id), Listen: "127.0.0.1:0", MaxDisk: 1 << 30, Logger: slog.New(slog.DiscardHandler)}
		if len(args) > 1 {
			cfg.Rack = args[1]
		}
		if len(c.nodes) > 0 {
			cfg.Join = []string{c.nodes[0].Addr()}
		}
		node, err := broker.Start(ctx, cfg)
		ts.Check(err)
		ts.Defer(func() { _ = node.Close() })
		c.nodes = append(c.nodes, node)
		ts.Setenv("NODE"+id, node.Addr())
	}
	ts.Setenv("EBB_BROKERS", c.nodes[0].Addr())
}

// secured-node PASSWORD starts a node whose admin has that password, and points the commands at it.
func startSecured(ts *testscript.TestScript, _ bool, args []string) {
	node, err := broker.Start(context.Background(), broker.Config{
		DataDir: ts.MkAbs("node"), Listen: "127.0.0.1:0", MaxDisk: 1 << 30, Logger: slog.New(slog.DiscardHandler),
		Security: broker.Security{ClusterSecret: "sixteen bytes or more", AdminPassword: args[0]},
	})
	ts.Check(err)
	ts.Defer(func() { _ = node.Close() })
	ts.Setenv("EBB_BROKERS", node.Addr())
}

// stored-node gives node 1, which has yet to start, the data directory of a cluster of level 1.
func unpackNode(ts *testscript.TestScript, _ bool, _ []string) {
	archive, err := zip.OpenReader("../../broker/testdata/format-1.zip")
	ts.Check(err)
	defer archive.Close()
	ts.Check(os.CopyFS(ts.MkAbs("node1"), archive))
}

// crash N closes node N without a handover.
func crashNode(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(ts.Value(clusterKey{}).(*cluster).nodes[number(ts, args[0])-1].Close())
}

// exits CODE PROGRAM ARG... requires that exit code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if want := number(ts, args[0]); code != want {
		ts.Fatalf("exit code %d, want %d", code, want)
	}
}

// until PATTERN PROGRAM ARG... repeats the program until its output matches.
func until(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	ts.Check(await.Until(ctx, func() error {
		err := ts.Exec(args[1], args[2:]...)
		if !pattern.MatchString(ts.ReadFile("stdout")) {
			return errors.Join(fmt.Errorf("never saw %s", args[0]), err)
		}
		return nil
	}))
}

// noise FILE BYTES writes one line of letters that does not compress much.
func noise(ts *testscript.TestScript, _ bool, args []string) {
	line := make([]byte, number(ts, args[1]))
	_, err := io.ReadFull(rand.NewChaCha8([32]byte{}), line)
	ts.Check(err)
	for i, b := range line {
		line[i] = '0' + b%64
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), append(line, '\n'), 0o600))
}

// open-pipe FILE LINE makes a named pipe that has one line, and does not end until close-pipe FILE.
func openPipe(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(syscall.Mkfifo(ts.MkAbs(args[0]), 0o600))
	pipe, err := os.OpenFile(ts.MkAbs(args[0]), os.O_RDWR, 0)
	ts.Check(err)
	ts.Defer(func() { _ = pipe.Close() })
	ts.Value(pipesKey{}).(map[string]*os.File)[args[0]] = pipe
	_, err = fmt.Fprintln(pipe, args[1])
	ts.Check(err)
}

func closePipe(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(ts.Value(pipesKey{}).(map[string]*os.File)[args[0]].Close())
}

// pending-offset ID GROUP TOPIC leaves a transaction open that has the group's offset 1 in partition 0.
func pendOffset(ts *testscript.TestScript, _ bool, args []string) {
	ctx, id, group := context.Background(), args[0], args[1]
	kafka, err := kgo.NewClient(kgo.SeedBrokers(ts.Getenv("EBB_BROKERS")), kgo.TransactionalID(id), kgo.TransactionTimeout(15*time.Minute))
	ts.Check(err)
	defer kafka.Close()
	producer, epoch, err := kafka.ProducerID(ctx)
	ts.Check(err)
	add := &kmsg.AddOffsetsToTxnRequest{TransactionalID: id, ProducerID: producer, ProducerEpoch: epoch, Group: group}
	_, err = add.RequestWith(ctx, kafka)
	ts.Check(err)
	commit := &kmsg.TxnOffsetCommitRequest{TransactionalID: id, ProducerID: producer, ProducerEpoch: epoch, Group: group, Generation: -1}
	commit.Topics = []kmsg.TxnOffsetCommitRequestTopic{{Topic: args[2], Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: 1}}}}
	resp, err := commit.RequestWith(ctx, kafka)
	ts.Check(err)
	ts.Check(kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode))
}
