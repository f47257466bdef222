package httpapi

import (
	"context"
	"net/http"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// metrics serves a registry of this node's own, since several nodes may share a
// process. Only requests are counted as they happen. The rest is read off the
// node at each scrape, so it costs the hot paths nothing and leaves no stale series.
func (s *server) metrics() http.HandlerFunc {
	lasting := prometheus.NewRegistry()
	lasting.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	s.Kafka.Instrument(lasting)
	return func(w http.ResponseWriter, r *http.Request) {
		now := scrape{prometheus.NewRegistry(), map[string]*prometheus.GaugeVec{}}
		s.measureNode(now)
		s.measureCertificates(now)
		s.measureGroups(r.Context(), now)
		_, leading := s.Metadata.Leading()
		now.set("ebb_controller", "Whether this node is the controller, which alone reports on nodes and jobs.", one(leading))
		if leading {
			s.measureCluster(r.Context(), now)
		}
		promhttp.HandlerFor(prometheus.Gatherers{lasting, now.registry}, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	}
}

// scrape is the gauges of one moment.
type scrape struct {
	registry *prometheus.Registry
	gauges   map[string]*prometheus.GaugeVec
}

// set takes labels as pairs of name and value.
func (m scrape) set(name, help string, value float64, labels ...string) {
	var names, values []string
	for i := 0; i < len(labels); i += 2 {
		names = append(names, labels[i])
		// A client may name its group with any bytes, and a label must be UTF-8.
		values = append(values, strings.ToValidUTF8(labels[i+1], "\uFFFD"))
	}
	if m.gauges[name] == nil {
		m.gauges[name] = promauto.With(m.registry).NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, names)
	}
	m.gauges[name].WithLabelValues(values...).Set(value)
}

func one(is bool) float64 { return float64(metadata.FalseFirst(is)) }

func (s *server) measureNode(m scrape) {
	state := s.Metadata.State()
	var partitions, offline, short, blocked, moving, replicas, leaders, uncommitted float64
	for t, p := range state.Partitions() {
		partitions++
		offline += one(p.Leader == ids.NoNode)
		short += one(p.Short())
		blocked += one(len(p.ISR) < t.MinISR(p))
		moving += one(p.Move != nil)
		replicas += one(p.Replicas.Has(s.Node))
		if p.Leader != s.Node {
			continue
		}
		leaders++
		if _, log := s.Replicas.Replica(p.ID); log != nil {
			bounds := log.Bounds()
			uncommitted += float64(bounds.End - bounds.Committed)
		}
	}
	m.set("ebb_node_info", "This node's id and cluster.", 1, "node_id", strconv.Itoa(int(s.Node)), "cluster_id", state.ID)
	own := s.Upgrader.Self.Release
	m.set("ebb_build_info", "This node's version, and the cluster levels that it supports.", 1,
		"version", own.Version, "min_level", strconv.Itoa(int(own.MinLevel)), "max_level", strconv.Itoa(int(own.MaxLevel)))
	m.set("ebb_cluster_level", "The cluster's level, which `ebb upgrade finish` raises.", float64(state.Level))
	m.set("ebb_metadata_index", "The last change to the metadata that this node has applied.", float64(state.Index))
	m.set("ebb_partitions", "Partitions in the cluster.", partitions)
	m.set("ebb_partitions_offline", "Partitions in the cluster without a leader.", offline)
	m.set("ebb_partitions_under_replicated",
		"Partitions in the cluster that are short of a current copy. One that is being added is not missed.", short)
	m.set("ebb_partitions_under_min_isr", "Partitions in the cluster with too few current copies for a write.", blocked)
	m.set("ebb_partitions_moving", "Partitions in the cluster whose replicas are being changed.", moving)
	m.set("ebb_replicas", "Replicas on this node.", replicas)
	m.set("ebb_leaders", "Partitions that this node leads.", leaders)
	m.set("ebb_uncommitted_records", "Records in the partitions led here that wait for a disk or a follower.", uncommitted)

	usage := s.Storage.Usage()
	m.set("ebb_storage_record_bytes", "Bytes of record batches on this node.", float64(usage.Bytes))
	m.set("ebb_storage_used_bytes", "Disk space that this node uses.", float64(usage.Used))
	m.set("ebb_storage_free_bytes", "Disk space that is left to this node.", float64(usage.Free))
	m.set("ebb_storage_capacity_bytes", "The size of the file system, or --max-disk if that is less.", float64(usage.Capacity))
	m.set("ebb_storage_full", "Whether this node refuses writes for want of space.", one(s.Storage.Full()))
	m.set("ebb_shared_store_failing", "Whether this node cannot use the shared store.", one(s.Replicas.SharedStore().Trouble() != nil))
}

func (s *server) measureGroups(ctx context.Context, m scrape) {
	groups, _ := s.localGroups(ctx) // A group that is missing has no series.
	for _, g := range groups {
		m.set("ebb_group_members", "Members of a group that this node coordinates.", float64(g.Members), "group", g.Name)
		for _, lag := range g.Topics {
			if lag.Records != nil {
				m.set("ebb_group_lag_records", "Records that a group has yet to read.", float64(*lag.Records),
					"group", g.Name, "topic", lag.Topic)
			}
		}
	}
}

func (s *server) measureCluster(ctx context.Context, m scrape) {
	status := s.Controller.Status(ctx)
	m.set("ebb_healthy", "Whether `ebb status` would succeed.", one(status.Healthy))
	var age float64
	if status.OldestTransaction != nil {
		age = status.OldestTransaction.AgeSeconds
	}
	m.set("ebb_oldest_transaction_age_seconds", "The age of the transaction that has been open longest in any partition, or 0.", age)
	for _, p := range status.Problems {
		m.set("ebb_problem", "A kind of problem that `ebb status` lists.", 1, "code", string(p.Code))
	}
	for _, n := range status.Nodes {
		id := strconv.Itoa(int(n.ID))
		m.set("ebb_node_up", "Whether a node is up, that is, not fenced.", one(n.Up), "node_id", id, "state", string(n.State))
		m.set("ebb_node_voter", "Whether a node has a seat in the metadata quorum.", one(n.Voter), "node_id", id)
		safe := false
		if n.State == api.NodeDrained {
			job, err := s.Controller.Job(ctx, metadata.KindDrain, ids.Node(n.ID))
			safe = err == nil && job.SafeToStop
		}
		m.set("ebb_node_safe_to_stop", "Whether a node is drained and safe to stop.", one(safe), "node_id", id)
	}
	for _, job := range status.Jobs {
		measureJob(m, job)
	}
}

func measureJob(m scrape, job api.Job) {
	of := []string{"kind", string(job.Kind), "node_id", strconv.Itoa(int(job.Node))}
	m.set("ebb_job_state", "A job that is running or waiting.", 1, append(of, "state", string(job.State))...)
	m.set("ebb_job_size_bytes", "What a job has to copy in all.", float64(job.BytesTotal), of...)
	m.set("ebb_job_left_bytes", "What a job has yet to copy.", float64(job.BytesLeft), of...)
	m.set("ebb_job_left_replicas", "Replicas that a job has yet to move.", float64(job.ReplicasLeft), of...)
	m.set("ebb_job_rate_bytes_per_second", "How fast a job's backlog shrinks.", float64(job.Rate), of...)
	if job.RateLimit != nil {
		m.set("ebb_job_limit_bytes_per_second", "A job's rate limit, if it has one.", float64(*job.RateLimit), of...)
	}
	if job.ETASeconds != nil {
		m.set("ebb_job_eta_seconds", "The time until a job is done, if that is known.", *job.ETASeconds, of...)
	}
	for _, p := range job.Blockers {
		m.set("ebb_job_blocker", "A kind of problem that stops or slows a job.", 1, append(of, "code", string(p.Code))...)
	}
}
