package kafka

import (
	"context"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/metadata"
)

// FilledRequest has up to three items in every list, and values that are likely to matter or to break something.
func FilledRequest(random *rand.Rand, key kmsg.Key, version int16) kmsg.Request {
	req := key.Request()
	fill(random, reflect.ValueOf(req).Elem())
	req.SetVersion(version)
	return req
}

// Versions lists what is served.
func Versions() map[kmsg.Key][2]int16 {
	versions := map[kmsg.Key][2]int16{}
	for _, e := range newTable() {
		if e != nil {
			versions[e.key] = [2]int16{e.min, e.max}
		}
	}
	return versions
}

func fill(random *rand.Rand, v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		if tags, ok := v.Addr().Interface().(*kmsg.Tags); ok {
			if random.IntN(4) == 0 {
				tags.Set(9, []byte("later"))
			}
			return
		}
		for i := range v.NumField() {
			fill(random, v.Field(i))
			if name := v.Type().Field(i).Name; name == "MaxWaitMillis" || name == "RebalanceTimeoutMillis" {
				v.Field(i).SetInt(min(v.Field(i).Int(), 1))
			}
		}
	case reflect.Slice:
		if n := random.IntN(5) - 1; n >= 0 {
			v.Set(reflect.MakeSlice(v.Type(), n, n))
		}
		for i := range v.Len() {
			fill(random, v.Index(i))
		}
	case reflect.Pointer:
		if random.IntN(3) > 0 {
			v.Set(reflect.New(v.Type().Elem()))
			fill(random, v.Elem())
		}
	case reflect.String:
		texts := []string{"", "t", "t", "t", "1", "g", "\xff", "retention.ms", metadata.OffsetsTopic}
		v.SetString(texts[random.IntN(len(texts))])
	case reflect.Bool:
		v.SetBool(random.IntN(2) == 0)
	case reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		most := int64(1)<<(v.Type().Bits()-1) - 1
		numbers := []int64{0, 0, 1, 1, 2, 4, -1, -1, -2, -3, most, -most - 1}
		v.SetInt(numbers[random.IntN(len(numbers))])
	}
}

// items counts the elements of all lists.
func items(v reflect.Value) (n int) {
	switch {
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			n += items(v.Field(i))
		}
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
		for i := range v.Len() {
			n += 1 + items(v.Index(i))
		}
	}
	return n
}

func TestShapesAreKmsgs(t *testing.T) {
	random, table := rand.New(rand.NewPCG(1, 1)), newTable()
	for _, e := range table {
		for round := 0; e != nil && round < 20*int(e.max-e.min+1); round++ {
			version := e.min + int16(round/20)
			r, err := parseFrame(table, frameOf(FilledRequest(random, e.key, version), 1))
			if err != nil {
				t.Fatal(err)
			}
			decoded, err := r.decode()
			if err != nil {
				t.Fatalf("%s v%d: %v", e.key.Name(), version, err)
			}
			listed := items(reflect.ValueOf(decoded).Elem())
			if e.shape == nil {
				if listed > 0 || e.maxFrame > maxSmallFrame {
					t.Fatalf("%s has no shape", e.key.Name())
				}
				continue
			}
			walk := tally{version: version, flexible: r.flexible}
			walk.Src = r.body
			e.shape(&walk)
			if !walk.Ok() || len(walk.Src) > 0 || walk.cost < listed*perReplica {
				t.Fatalf("%s v%d: read %t with %d bytes left, and %d items cost %d", e.key.Name(), version, walk.Ok(), len(walk.Src), listed, walk.cost)
			}
		}
	}
}

func emptyNames(n int) []byte {
	return frameOf(&kmsg.DeleteTopicsRequest{Version: 5, TopicNames: make([]string, n)}, 1)
}

func TestRequestsAreChargedByWhatTheyList(t *testing.T) {
	const names, fit = 4000, 3 // a frame of 4 KiB
	withRig(t, func(l *limits) { l.decodedBytes = fit * names * perName }, func(r *rig) {
		started, proceed := make(chan struct{}, 10), make(chan struct{})
		r.endpoints[kmsg.DeleteTopics].handler = plain(func(*session, context.Context, *kmsg.DeleteTopicsRequest) *kmsg.DeleteTopicsResponse {
			started <- struct{}{}
			<-proceed
			return &kmsg.DeleteTopicsResponse{}
		})
		greedy := r.dial()
		r.send(greedy, emptyNames(fit*names+1))
		r.expect(greedy, 0, 0, hungUp)

		for range cap(started) {
			conn := r.dial()
			r.send(conn, emptyNames(names))
			r.serving.Go(func() { answer(conn) })
		}
		if len(started) != fit {
			t.Errorf("%d requests are served at once, and %d fit", len(started), fit)
		}
		modest := r.dial()
		r.send(modest, quick(1))
		r.expect(modest, 0, 0, 1)
		close(proceed)
		synctest.Wait()
		if len(started) != cap(started) {
			t.Errorf("only %d requests were served in the end", len(started))
		}
	})
}

func TestPartitionsAreChargedWithTheNameThatTheirErrorsQuote(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		conn := r.dial()
		r.send(conn, frameOf(&kmsg.ElectLeadersRequest{Topics: []kmsg.ElectLeadersRequestTopic{{
			Topic: strings.Repeat("\x01", 300), Partitions: make([]int32, r.limits.decodedBytes/(2*maxErrorMessage)),
		}}}, 1))
		r.expect(conn, 0, 0, hungUp)
	})
}

func TestAnswersThatGrowWithTheClusterAreChargedBeforeTheyAreBuilt(t *testing.T) {
	const partitions, fit = 1000, 2
	withRig(t, func(l *limits) { l.responseBytes = fit * (partitions + 1) * perDescribed }, func(r *rig) {
		r.cfg.Metadata.State().Topics = []*metadata.Topic{{Partitions: make([]*metadata.Partition, partitions)}}
		started := make(chan struct{}, 5)
		r.endpoints[kmsg.Metadata].handler = plain(func(*session, context.Context, *kmsg.MetadataRequest) *kmsg.MetadataResponse {
			started <- struct{}{}
			time.Sleep(time.Second)
			return &kmsg.MetadataResponse{}
		})
		for range cap(started) {
			r.send(r.dial(), frameOf(&kmsg.MetadataRequest{Version: 1}, 1))
		}
		if len(started) != fit {
			t.Errorf("%d answers are built at once, and %d fit", len(started), fit)
		}
	})
}
