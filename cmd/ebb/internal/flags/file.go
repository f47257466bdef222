package flags

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/ebb/ebb/internal/spell"
)

const notAValue = "expected a value or a list of values; quote one that has a colon before a space"

// readFile reads a YAML mapping of flag names to values. Values are taken as
// text, so that a rack called "no" or 007 stays what was typed.
func readFile(path string, keys map[string]bool) (map[string]setting, error) {
	f, err := os.Open(path)
	if err != nil && strings.Contains(path, "=") {
		return nil, fmt.Errorf("--config names a YAML file, and %q is none; topic settings take -c KEY=VALUE", path)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the configuration: %w", err)
	}
	defer f.Close()
	settings := map[string]setting{}
	for decoder := yaml.NewDecoder(f); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return settings, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %s; write one `key: value` a line, and indent with spaces",
				path, strings.TrimPrefix(err.Error(), "yaml: "))
		}
		top := document.Content[0]
		if top.Kind != yaml.MappingNode && top.Tag != "!!null" {
			return nil, fmt.Errorf("%s: line %d: expected `key: value` lines, with a space after each colon", path, top.Line)
		}
		for pair := range slices.Chunk(top.Content, 2) {
			name := pair[0].Value
			origin := fmt.Sprintf("%s: line %d", path, pair[0].Line)
			if err := checkKey(name, keys); err != nil {
				return nil, fmt.Errorf("%s: %w", origin, err)
			}
			if _, twice := settings[name]; twice {
				return nil, fmt.Errorf("%s: %s is set twice: keep one", origin, name)
			}
			settings[name], err = newSetting(origin+": "+name, pair[1])
			if err != nil {
				return nil, err
			}
		}
	}
}

func checkKey(name string, keys map[string]bool) error {
	allowed, known := keys[name]
	switch {
	case allowed:
		return nil
	case known:
		return fmt.Errorf("%s cannot be set in a file: give --%s on the command line", name, name)
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(keys)), func(key string) bool { return !keys[key] })
	if meant, ok := spell.Closest(name, names); ok {
		return fmt.Errorf("unknown key %q; did you mean %s?", name, meant)
	}
	return fmt.Errorf("unknown key %q: keys are the names of flags, and cluster settings take `ebb config set`", name)
}

func newSetting(origin string, node *yaml.Node) (setting, error) {
	s := setting{origin: origin}
	items := []*yaml.Node{unalias(node)}
	if items[0].Kind == yaml.SequenceNode {
		items = items[0].Content
	}
	for _, item := range items {
		item = unalias(item)
		switch {
		case item.Kind == yaml.MappingNode && !slices.ContainsFunc(item.Content, nested):
			s.mapped = true
			for pair := range slices.Chunk(item.Content, 2) {
				s.values = append(s.values, unalias(pair[0]).Value+"="+unalias(pair[1]).Value)
			}
		case nested(item):
			return s, fmt.Errorf("%s: %s", origin, notAValue)
		case item.Tag != "!!null":
			s.values = append(s.values, item.Value)
		}
	}
	return s, nil
}

func nested(node *yaml.Node) bool { return unalias(node).Kind != yaml.ScalarNode }

func unalias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
