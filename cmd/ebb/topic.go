package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/cmd/ebb/internal/flags"
	"github.com/ebb/ebb/cmd/ebb/internal/view"
)

func (a *app) topicCommand() *cobra.Command {
	list := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the topics", Example: "  ebb topic list", Args: arguments()}
	a.withClient(list, func(ctx context.Context, c *client.Client, _ []string) error {
		topics, err := c.Topics(ctx)
		if err != nil {
			return err
		}
		a.warnOfNoQuorum(ctx, c)
		return answer(a, topics, view.Topics(topics))
	})
	describe := &cobra.Command{
		Use:     "describe NAME",
		Short:   "Show a topic's partitions, offsets and settings",
		Example: "  ebb topic describe orders",
		Args:    arguments("NAME"),
	}
	a.withClient(describe, func(ctx context.Context, c *client.Client, args []string) error {
		return a.describeTopic(ctx, c, args[0])
	})
	remove := &cobra.Command{
		Use:     "delete NAME",
		Short:   "Delete a topic and its records",
		Example: "  ebb topic delete orders",
		Args:    arguments("NAME"),
	}
	a.withClient(remove, func(ctx context.Context, c *client.Client, args []string) error {
		if err := c.DeleteTopic(ctx, args[0]); err != nil {
			return err
		}
		return answer(a, deleted{args[0]}, view.Linef("Deleted topic %s.", args[0]))
	})
	cmd := &cobra.Command{Use: "topic", Short: "Create, list, describe, alter or delete topics", Example: "  ebb topic create orders -p 12"}
	return parent(cmd, a.createTopicCommand(), list, describe, a.alterTopicCommand(), remove, a.acceptLossCommand())
}

// deleted is the result of deleting a topic or a group.
type deleted struct {
	Name string `json:"deleted"`
}

func topicFlags(cmd *cobra.Command, o *client.TopicOptions, partitions, replicas, setting string) {
	o.Config = map[string]string{}
	cmd.Flags().VarP(flags.Value(&o.Partitions, "N", "", flags.Count), "partitions", "p", partitions)
	cmd.Flags().VarP(flags.Value(&o.Replicas, "N", "", flags.Count), "replicas", "r", replicas)
	cmd.Flags().VarP(flags.Each("KEY=VALUE", func(s string) error { return flags.AddPair(o.Config, s) }), "setting", "c", setting)
}

func (a *app) createTopicCommand() *cobra.Command {
	var o client.TopicOptions
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Create a topic",
		Example: `  ebb topic create orders -p 12 -r 3
  ebb topic create prices -c cleanup.policy=compact`,
		Args: arguments("NAME"),
	}
	topicFlags(cmd, &o, "number of partitions (default 1)",
		"copies of each partition (default: one a node, up to 3)", "a topic setting, by Kafka's name; repeatable")
	return a.withClient(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		name := args[0]
		if err := c.CreateTopic(ctx, name, o); err != nil {
			return advise(err, client.ErrExists, "`ebb topic describe %s` shows it, and `ebb topic alter` changes it.", name)
		}
		return a.answerTopic(ctx, c, "Created", name, o.Partitions)
	})
}

// answerTopic prints a topic that was just made or changed to have at least so
// many partitions. The node that is asked may hear of that a moment later.
func (a *app) answerTopic(ctx context.Context, c *client.Client, verb, name string, partitions int) error {
	const patience, pause = 5 * time.Second, 20 * time.Millisecond
	began := time.Now()
	for {
		t, err := c.Topic(ctx, name)
		tooFew := err == nil && len(t.Partitions) < partitions
		stale := tooFew || errors.Is(err, client.ErrNotFound)
		switch {
		case stale && time.Since(began) < patience:
			time.Sleep(pause)
		case err != nil:
			return err
		default:
			return answer(a, t, view.Linef("%s topic %s: %s, %s each.",
				verb, name, view.Count(len(t.Partitions), "partition"), view.Count(view.Replicas(t), "replica")))
		}
	}
}

// warnOfNoQuorum says so, and returns true, if the node that was asked cannot tell whether its metadata is up to date.
func (a *app) warnOfNoQuorum(ctx context.Context, c *client.Client) bool {
	// A user who may see a topic need not be allowed to see the status.
	status, err := c.Status(ctx)
	if err != nil {
		return false
	}
	for _, p := range status.Problems {
		if p.Code == api.NoQuorum && status.Controller < 0 {
			a.notef("This is only what was last known: %s.", p.Message)
			return true
		}
	}
	return false
}

func (a *app) describeTopic(ctx context.Context, c *client.Client, name string) error {
	t, err := c.Topic(ctx, name)
	if err != nil {
		return err
	}
	offsets, err := c.Offsets(ctx, name)
	if err != nil {
		return err
	}
	report := view.TopicReport{Name: name, Unknown: a.warnOfNoQuorum(ctx, c)}
	report.Settings, err = c.TopicSettings(ctx, name)
	if err != nil {
		return err
	}
	for i := range min(len(t.Partitions), len(offsets)) {
		partition := view.PartitionReport{Partition: t.Partitions[i], Start: offsets[i].Start, End: offsets[i].End}
		report.Partitions = append(report.Partitions, partition)
	}
	return answer(a, report, view.Topic(report))
}

func (a *app) alterTopicCommand() *cobra.Command {
	var o client.TopicOptions
	var detach bool
	var limit timeout
	cmd := &cobra.Command{
		Use:   "alter NAME",
		Short: "Change a topic's settings, partitions or replicas",
		Long: `Change a topic's settings, then its partitions, then its replicas, and stop at the first that fails.
More partitions change where keys go. New replicas are copied at the setting move-rate.`,
		Example: `  ebb topic alter orders -c retention.ms=86400000
  ebb topic alter orders -p 24 -r 3`,
		Args: arguments("NAME"),
	}
	topicFlags(cmd, &o, "raise the number of partitions to this",
		"copies of each partition", "a topic setting; KEY= returns it to its default; repeatable")
	cmd.Flags().BoolVar(&detach, "detach", false, "do not wait for new replicas")
	limit.flag(cmd)
	// Defaults that are meant for new topics must not change old ones.
	flags.TypedOnly(cmd.Flags(), "partitions", "replicas", "setting", "detach")
	return a.withClient(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		name := args[0]
		if len(o.Config) == 0 && o.Partitions == 0 && o.Replicas == 0 {
			return usagef("nothing to change: give -c, -p or -r")
		}
		if len(o.Config) > 0 {
			if err := c.SetTopicSettings(ctx, name, o.Config); err != nil {
				return err
			}
		}
		if o.Partitions > 0 {
			if err := c.SetPartitions(ctx, name, o.Partitions); err != nil {
				return err
			}
		}
		if o.Replicas > 0 {
			if job, err := c.SetReplicas(ctx, name, o.Replicas); err != nil || detach {
				return a.answerJob(job, err)
			}
			ctx, cancel := limit.bound(ctx)
			defer cancel()
			_, err := a.follow(ctx, func(ctx context.Context, show func(api.Job)) (api.Job, error) {
				return c.WaitReplicas(ctx, name, o.Replicas, show)
			})
			if err != nil {
				return waited(ctx, err, "The change goes on, and `ebb status` shows it.")
			}
		}
		return a.answerTopic(ctx, c, "Altered", name, o.Partitions)
	})
}
