package deploy

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/ebb/ebb/e2e/e2etest"
	"github.com/ebb/ebb/internal/await"
)

type probe struct {
	Get struct{ Path, Port, Scheme string } `yaml:"httpGet"`
}

type container struct {
	Args []string
	Env  []struct {
		Name string
		From struct {
			Field struct {
				Path string `yaml:"fieldPath"`
			} `yaml:"fieldRef"`
		} `yaml:"valueFrom"`
	}
	Ports []struct {
		Name   string
		Number string `yaml:"containerPort"`
	}
	Liveness  probe `yaml:"livenessProbe"`
	Readiness probe `yaml:"readinessProbe"`
	Mounts    []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
}

type statefulSet struct {
	Kind     string
	Metadata struct{ Name string }
	Spec     struct {
		Service  string `yaml:"serviceName"`
		Replicas int
		Ordinals struct{ Start int }
		Template struct {
			Spec struct{ Containers []container }
		}
	}
}

func readStatefulSet(t *testing.T) (set statefulSet) {
	documents := yaml.NewDecoder(strings.NewReader(deployed(t, "kubernetes.yaml")))
	for set.Kind != "StatefulSet" {
		set = statefulSet{}
		e2etest.Must(t, documents.Decode(&set))
	}
	return set
}

// argsOf returns the arguments of one pod, with its variables filled in.
func (c container) argsOf(ordinal int) []string {
	fields := map[string]string{"metadata.labels['apps.kubernetes.io/pod-index']": strconv.Itoa(ordinal), "metadata.namespace": "shop"}
	line := strings.Join(c.Args, " ")
	for _, variable := range c.Env {
		line = strings.ReplaceAll(line, "$("+variable.Name+")", fields[variable.From.Field.Path])
	}
	return strings.Fields(line)
}

func TestThePodsOfKubernetesFormAClusterAndPassTheirProbes(t *testing.T) {
	t.Parallel()
	s, set, env := newSite(t), readStatefulSet(t), imageEnvironment(t)
	c := set.Spec.Template.Spec.Containers[0]
	mounts, ports := map[string]string{}, map[string]string{}
	for _, mount := range c.Mounts {
		mounts[mount.Name] = mount.Path
	}
	for _, port := range c.Ports {
		ports[port.Name] = port.Number
	}

	var hosts []string
	for i := range set.Spec.Replicas {
		ordinal := set.Spec.Ordinals.Start + i
		host := fmt.Sprintf("%s-%d.%s.shop.svc", set.Metadata.Name, ordinal, set.Spec.Service)
		hosts = append(hosts, host)
		args := c.argsOf(ordinal)
		s.provide(host, mounts["secrets"])
		s.start(host, peerPort(t, slices.Concat(env, args)), args, env)
	}
	s.checkServes(s.address(hosts[0], ports["client"]), s.trust())

	kubelet := http.Client{Transport: &http.Transport{TLSClientConfig: s.trust(), DisableKeepAlives: true}}
	for _, host := range hosts {
		s.checkKeepsData(host, mounts["data"])
		for _, p := range []probe{c.Liveness, c.Readiness} {
			url := p.Get.Scheme + "://" + s.address(host, ports[p.Get.Port]) + p.Get.Path
			await.Eventually(t, url, func() bool {
				response, err := kubelet.Get(url)
				e2etest.Must(t, err)
				defer response.Body.Close()
				return response.StatusCode == http.StatusOK
			})
		}
	}
}
