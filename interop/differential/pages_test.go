//go:build differential

package differential

import (
	"cmp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func describeTopicPartitionsScenario(c *client) {
	type cursor = kmsg.DescribeTopicPartitionsRequestCursor
	a, b := c.topic("a", 3), c.topic("b", 2)
	page := func(step string, limit int32, from *cursor, names ...string) {
		req := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: limit, Cursor: from}
		for _, name := range names {
			req.Topics = append(req.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: name})
		}
		c.step(step, req)
	}
	page("both", 2000, nil, b.name, a.name, b.name)
	page("ends in a topic", 2, nil, a.name, b.name)
	page("ends with a topic", 3, nil, a.name, b.name)
	page("ends with the last", 5, nil, a.name, b.name)
	page("goes on", 2, &cursor{Topic: a.name, Partition: 2}, a.name, b.name)
	page("skips a topic", 9, &cursor{Topic: b.name}, a.name, b.name)
	page("past the end", 9, &cursor{Topic: a.name, Partition: 7}, a.name, b.name)
	page("no limit", 0, nil, a.name)
	page("all from a cursor", 4, &cursor{Topic: a.name})
	page("cursor is not named", 9, &cursor{Topic: a.name}, b.name)
	page("negative cursor", 9, &cursor{Topic: a.name, Partition: -1}, a.name)
	page("unknown", 9, nil, a.name, c.missing().name)
	page("bad name", 9, nil, "no spaces")
}

func listConfigResourcesScenario(c *client) {
	c.topic("t", 1)
	list := func(step string, types ...int8) {
		resp := ask[*kmsg.ListConfigResourcesResponse](c, &kmsg.ListConfigResourcesRequest{ResourceTypes: types})
		type resource = kmsg.ListConfigResourcesResponseConfigResource
		resp.ConfigResources = slices.DeleteFunc(resp.ConfigResources, func(r resource) bool {
			return r.Type != int8(kmsg.ConfigResourceTypeBroker) && !strings.HasPrefix(r.Name, c.prefix)
		})
		slices.SortFunc(resp.ConfigResources, func(a, b resource) int { return cmp.Compare(a.Type, b.Type) })
		c.note(step, resp)
	}
	list("all")
	list("topics", int8(kmsg.ConfigResourceTypeTopic))
	list("brokers and groups", int8(kmsg.ConfigResourceTypeBroker), int8(kmsg.ConfigResourceTypeGroupConfig))
	list("unknown type", 99)
}
