package deploy

import (
	"os"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/ebb/ebb/e2e/e2etest"
)

func TestTheServicesOfComposeFormACluster(t *testing.T) {
	t.Parallel()
	var file struct {
		Services map[string]struct {
			Command        string
			Environment    map[string]string
			Ports, Volumes []string
		}
	}
	e2etest.Must(t, yaml.Unmarshal([]byte(deployed(t, "compose.yaml")), &file))
	s := newSite(t)
	shell := map[string]string{"EBB_CLUSTER_SECRET": s.secret, "EBB_PASSWORD": s.password}
	fromShell := func(reference string) string {
		name, _, _ := strings.Cut(reference, ":?")
		return shell[name]
	}

	for host, service := range file.Services {
		args, env := strings.Fields(service.Command), imageEnvironment(t)
		for name, value := range service.Environment {
			env = append(env, name+"="+os.Expand(value, fromShell))
		}
		s.start(host, peerPort(t, slices.Concat(env, args)), args, env)

		published, inside, _ := strings.Cut(strings.TrimPrefix(service.Ports[0], "127.0.0.1:"), ":")
		if !strings.Contains(service.Command, "--listen 0.0.0.0:"+inside+" --advertise 127.0.0.1:"+published+" ") {
			t.Errorf("%s does not tell clients the port that it publishes, %s", host, service.Ports[0])
		}
	}
	s.checkServes(s.address("ebb1", "9092"), nil)
	s.checkServes(s.address("ebb1", "9192"), nil)
	for host, service := range file.Services {
		_, mount, _ := strings.Cut(service.Volumes[0], ":")
		s.checkKeepsData(host, mount)
	}
}
