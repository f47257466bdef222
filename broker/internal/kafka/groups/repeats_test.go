package groups

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestRepeatsCannotMultiplyAnAnswer(t *testing.T) {
	describe := &kmsg.DescribeGroupsRequest{Groups: []string{"a", "b", "a"}}
	describe.Groups = distinct(describe.Groups)
	if !slices.Equal(describe.Groups, []string{"a", "b"}) {
		t.Errorf("groups %v", describe.Groups)
	}
	fetch := &kmsg.OffsetFetchRequest{
		Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "t", Partitions: []int32{1, 1, 2}}, {Topic: "t", Partitions: []int32{2, 3}}},
		Groups: []kmsg.OffsetFetchRequestGroup{
			{Group: "a", Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: "t", Partitions: []int32{1, 1}}}}, {Group: "a"}, {Group: "b"},
		},
	}
	dropRepeatedOffsets(fetch)
	if got := slices.Concat(fetch.Topics[0].Partitions, fetch.Topics[1].Partitions); !slices.Equal(got, []int32{1, 2, 3}) {
		t.Errorf("partitions %v", got)
	}
	if len(fetch.Groups) != 2 || !slices.Equal(fetch.Groups[0].Topics[0].Partitions, []int32{1}) || fetch.Groups[1].Topics != nil {
		t.Errorf("groups %+v", fetch.Groups)
	}
}
