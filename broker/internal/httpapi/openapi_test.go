package httpapi_test

import (
	"cmp"
	"context"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/ebb/ebb/client"
)

type schema struct {
	Ref        string `yaml:"$ref"`
	Type       typeList
	Format     string
	Items      *schema
	OneOf      []schema `yaml:"oneOf"`
	AllOf      []schema `yaml:"allOf"`
	Properties map[string]schema
	Required   []string
	Enum       []string
}

type typeList []string

func (l *typeList) UnmarshalYAML(n *yaml.Node) error {
	if *l = (typeList{n.Value}); n.Kind == yaml.ScalarNode {
		return nil
	}
	return n.Decode((*[]string)(l))
}

// goType is how package api would write a schema.
func (s schema) goType() string {
	switch {
	case s.Ref != "":
		return filepath.Base(s.Ref)
	case len(s.OneOf) == 2:
		return "*" + s.OneOf[0].goType()
	case s.Items != nil:
		return "[]" + s.Items.goType()
	case s.Format == "date-time":
		return "time.Time"
	}
	plain := map[string]string{"integer": "int", "number": "float64", "boolean": "bool"}
	return strings.Repeat("*", len(s.Type)-1) + cmp.Or(s.Format, plain[s.Type[0]], s.Type[0])
}

type operation struct {
	Responses map[string]struct {
		Content map[string]struct{ Schema schema }
	}
}

// readSpec returns the operations as "METHOD /path", and the schemas.
func readSpec(t *testing.T) (map[string]operation, map[string]schema) {
	var spec struct {
		Paths      map[string]map[string]yaml.Node
		Components struct{ Schemas map[string]schema }
	}
	check(t, yaml.Unmarshal(must(os.ReadFile("openapi.yaml"))(t), &spec))
	operations := map[string]operation{}
	for path, item := range spec.Paths {
		delete(item, "parameters")
		for method, node := range item {
			var op operation
			check(t, node.Decode(&op))
			operations[strings.ToUpper(method)+" "+path] = op
		}
	}
	schemas := spec.Components.Schemas
	for name, s := range schemas {
		for _, part := range s.AllOf { // Go embeds such a part.
			embedded := schemas[filepath.Base(part.Ref)]
			maps.Copy(s.Properties, embedded.Properties)
			s.Required = append(s.Required, embedded.Required...)
		}
		schemas[name] = s
	}
	return operations, schemas
}

func inspect(t *testing.T, visit func(ast.Node), patterns ...string) {
	for _, pattern := range patterns {
		for _, path := range must(filepath.Glob(pattern))(t) {
			if !strings.HasSuffix(path, "_test.go") {
				ast.Inspect(must(parser.ParseFile(token.NewFileSet(), path, nil, 0))(t), func(n ast.Node) bool { visit(n); return true })
			}
		}
	}
}

// Routes are added in several packages, so this reads them off the source.
func TestOpenAPIListsEveryRoute(t *testing.T) {
	route, served := regexp.MustCompile(`^"(?:([A-Z]+) (/\S*?)(?:\{\$\})?|(/v1/\S*[^/\s]))"$`), map[string]bool{}
	inspect(t, func(n ast.Node) {
		if literal, ok := n.(*ast.BasicLit); ok {
			if m := route.FindStringSubmatch(literal.Value); m != nil {
				served[cmp.Or(m[1], http.MethodGet)+" "+m[2]+m[3]] = true
			}
		}
	}, "../../*.go", "../*/*.go")
	operations, _ := readSpec(t)
	if got, want := slices.Sorted(maps.Keys(operations)), slices.Sorted(maps.Keys(served)); !slices.Equal(got, want) {
		t.Errorf("openapi.yaml has\n%q\nand the node serves\n%q", got, want)
	}
}

// fieldsOf maps a struct's JSON names to their types, with a ? before those that may be left out.
func fieldsOf(structs map[string]*ast.StructType, name string) map[string]string {
	fields := map[string]string{}
	for _, f := range structs[name].Fields.List {
		if typ := types.ExprString(f.Type); f.Tag == nil {
			maps.Copy(fields, fieldsOf(structs, typ))
		} else if name, _, optional := strings.Cut(reflect.StructTag(strings.Trim(f.Tag.Value, "`")).Get("json"), ","); optional {
			fields[name] = "?" + strings.TrimPrefix(typ, "*")
		} else {
			fields[name] = typ
		}
	}
	return fields
}

func TestOpenAPIHasEveryFieldAndValue(t *testing.T) {
	structs, enums := map[string]*ast.StructType{}, map[string][]string{}
	inspect(t, func(n ast.Node) {
		switch n := n.(type) {
		case *ast.TypeSpec:
			if s, ok := n.Type.(*ast.StructType); ok {
				structs[n.Name.Name] = s
			}
		case *ast.ValueSpec:
			name := types.ExprString(n.Type)
			enums[name] = append(enums[name], strings.Trim(types.ExprString(n.Values[0]), `"`))
		}
	}, "../../../client/api/*.go")
	_, schemas := readSpec(t)
	for name := range structs {
		got := map[string]string{}
		for field, s := range schemas[name].Properties {
			if got[field] = s.goType(); !slices.Contains(schemas[name].Required, field) {
				got[field] = "?" + got[field]
			}
		}
		if want := fieldsOf(structs, name); !maps.Equal(got, want) {
			t.Errorf("%s is %v in openapi.yaml, and %v in Go", name, got, want)
		}
	}
	for name, want := range enums {
		if got := schemas[name].Enum; !slices.Equal(got, want) {
			t.Errorf("%s is one of %v in openapi.yaml, and of %v in Go", name, got, want)
		}
	}
	if own := len(structs) + len(enums); len(schemas) != own+1 { // Card belongs to package membership
		t.Errorf("openapi.yaml has %d schemas for %d types", len(schemas), own)
	}
}

// conform checks the names of a document's fields, and that no list is null.
func conform(t *testing.T, schemas map[string]schema, s schema, document json.RawMessage, where string) {
	if s.Ref != "" {
		s = schemas[filepath.Base(s.Ref)]
	}
	var list []json.RawMessage
	var fields map[string]json.RawMessage
	switch {
	case string(document) == "null":
		if !strings.HasPrefix(s.goType(), "*") {
			t.Errorf("%s is null", where)
		}
	case s.OneOf != nil:
		conform(t, schemas, s.OneOf[0], document, where)
	case s.Items != nil:
		check(t, json.Unmarshal(document, &list))
		for _, item := range list {
			conform(t, schemas, *s.Items, item, where+"[]")
		}
	case s.Properties != nil:
		check(t, json.Unmarshal(document, &fields))
		for name, value := range fields {
			if property, ok := s.Properties[name]; ok {
				conform(t, schemas, property, value, where+"."+name)
			} else {
				t.Errorf("%s.%s is not in openapi.yaml", where, name)
			}
		}
		for _, name := range s.Required {
			if fields[name] == nil {
				t.Errorf("%s lacks %s", where, name)
			}
		}
	}
}

func TestEveryOperationAnswersAsOpenAPISays(t *testing.T) {
	t.Parallel()
	nodes, c := startCluster(t, 2)
	fill(t, c, "orders", 2, 2, "billing")
	none := func(context.Context, func(client.Record) error) error { return nil }
	must(c.ProduceAtomically(t.Context(), "orders", client.AtomicOptions{TransactionalID: "import"}, none))(t)
	operations, schemas := readSpec(t)
	bodies := map[string]string{
		"POST /v1/aborts":                          `{"id": "import"}`,
		"PATCH /v1/config":                         `{"move-rate": "1MiB/s"}`,
		"PATCH /v1/quotas":                         `{"client_id": "import", "produce": "1MiB/s"}`,
		"POST /v1/accept-loss":                     `{"all": true}`,
		"POST /v1/cancellations":                   `{"kind": "drain", "expect": [{"node": 2, "state": "none"}]}`,
		"POST /v1/drains":                          `{"nodes": [2], "dry_run": true}`,
		"POST /v1/removals":                        `{"nodes": [1, 2]}`,
		"POST /v1/replication-factor":              `{"topics": ["orders"], "replicas": 1, "dry_run": true}`,
		"PUT /v1/rebalance":                        `{"dry_run": true}`,
		"PUT /v1/drains/{node}":                    `{"dry_run": true}`,
		"PUT /v1/topics/{name}/replication-factor": `{"replicas": 2}`,
	}
	for _, name := range slices.Sorted(maps.Keys(operations)) {
		method, path, _ := strings.Cut(strings.NewReplacer("{node}", "2", "{name}", "orders", "{file}", "app.js").Replace(name), " ")
		if path == "/v1/drains" && method != http.MethodPost {
			path += "?rack=" + url.QueryEscape(rack)
		}
		if path == "/v1/transaction" {
			path += "?id=import"
		}
		if path == "/v1/group" {
			path += "?name=billing"
		}
		got := call(t, nodes[0], method, path, bodies[name])
		described, ok := operations[name].Responses[strconv.Itoa(got.status)]
		kind, _, _ := strings.Cut(got.header.Get("Content-Type"), ";")
		content, listed := described.Content[kind]
		if !ok && got.status == http.StatusConflict {
			content.Schema, listed = schemas["Error"], true
		}
		if _, all := described.Content["*/*"]; !listed && !all {
			t.Errorf("%s: %d %s is not described: %s", name, got.status, kind, got.body)
		} else if kind == "application/json" {
			conform(t, schemas, content.Schema, got.body, name)
		}
	}
}
