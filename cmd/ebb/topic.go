package main

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/cmd/ebb/internal/flags"
	"github.com/ebb/ebb/cmd/ebb/internal/view"
	"github.com/ebb/ebb/internal/units"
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
	topicFlags(cmd, &o, "number of partitions (default: the setting default-partitions)",
		"copies of each partition (default: the setting default-replicas)", "a topic setting, by Kafka's name; repeatable")
	return a.withClient(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		name := args[0]
		if err := c.CreateTopic(ctx, name, o); err != nil {
			return advise(err, client.ErrExists, "`ebb topic describe %s` shows it, and `ebb topic alter` changes it.", name)
		}
		return a.answerTopics(ctx, c, "Created", args, o.Partitions)
	})
}

// answerTopics prints topics that were just made or changed to have at least so many partitions. The JSON of several is an array.
func (a *app) answerTopics(ctx context.Context, c *client.Client, verb string, names []string, partitions int) error {
	var topics []client.Topic
	var text view.Text
	for _, name := range names {
		t, err := awaitTopic(ctx, c, name, partitions)
		if err != nil {
			return err
		}
		topics = append(topics, t)
		text.Addf("%s topic %s: %s, %s each.",
			verb, name, units.Count(len(t.Partitions), "partition"), units.Count(view.Replicas(t), "replica"))
	}
	if len(topics) == 1 {
		return answer(a, topics[0], text)
	}
	return answer(a, topics, text)
}

// awaitTopic returns a topic once it has so many partitions. The node that is asked may hear of a change a moment later.
func awaitTopic(ctx context.Context, c *client.Client, name string, partitions int) (client.Topic, error) {
	const patience, pause = 5 * time.Second, 20 * time.Millisecond
	began := time.Now()
	for {
		t, err := c.Topic(ctx, name)
		tooFew := err == nil && len(t.Partitions) < partitions
		stale := tooFew || errors.Is(err, client.ErrNotFound)
		if !stale || time.Since(began) >= patience {
			return t, err
		}
		time.Sleep(pause)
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
		Use:   "alter NAME...",
		Short: "Change the settings, partitions or replicas of topics",
		Long: `Change the topics' settings, then their partitions, then their replicas.
All changes are checked first: if one is refused, none is made.
More partitions change where keys go. New replicas are copied at the setting move-rate.
A lower retention deletes records within seconds: --dry-run says how many.`,
		Example: `  ebb topic alter orders -c retention.ms=1d --dry-run
  ebb topic alter orders refunds -p 24 -r 3`,
		Args: arguments("NAME..."),
	}
	topicFlags(cmd, &o, "raise the number of partitions to this",
		"copies of each partition", "a topic setting; KEY= returns it to its default; repeatable")
	cmd.Flags().BoolVar(&detach, "detach", false, "do not wait for new replicas")
	limit.flag(cmd)
	dryRun := previewFlag(cmd)
	// Defaults that are meant for new topics must not change old ones.
	flags.TypedOnly(cmd.Flags(), "partitions", "replicas", "setting", "detach")
	return a.withClient(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		names, _ := flags.Split(strings.Join(args, ","), flags.Text) // Text refuses nothing.
		switch {
		case len(o.Config) == 0 && o.Partitions == 0 && o.Replicas == 0:
			return usagef("nothing to change: give -c, -p or -r")
		case repeats(names):
			return usagef("a topic is named twice in %q", strings.Join(names, " "))
		case *dryRun:
			return a.tryAlteration(ctx, c, names, o)
		}
		deleting := foresee(o.Config, func() (api.Preview, error) { return c.PreviewTopicSettings(ctx, names, o.Config) })
		job, err := c.AlterTopics(ctx, names, o)
		if err == nil {
			a.note(deleting)
		}
		if err != nil || o.Replicas > 0 && detach {
			return a.answerJob(job, err)
		}
		if o.Replicas > 0 {
			ctx, cancel := limit.bound(ctx)
			defer cancel()
			if err := a.awaitReplicas(ctx, c, names, o.Replicas); err != nil {
				return waited(ctx, err, "The change goes on, and `ebb status` shows it.")
			}
		}
		return a.answerTopics(ctx, c, "Altered", names, o.Partitions)
	})
}

func (a *app) awaitReplicas(ctx context.Context, c *client.Client, names []string, replicas int) error {
	_, err := a.follow(ctx, func(ctx context.Context, show func(api.Job)) (job api.Job, err error) {
		for i, name := range names {
			isLast := i == len(names)-1
			job, err = c.WaitReplicas(ctx, name, replicas, func(job api.Job) {
				// The topics share one job, which is not done when the first of them is.
				if job.State != api.JobDone || isLast {
					show(job)
				}
			})
			if err != nil {
				break
			}
		}
		return job, err
	})
	return err
}
