// Package layout checks the rules that keep the daemon and the host agent apart, and the actors' state private.
package layout

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// shared are the packages that both programs use. None knows of load balancers' rows or of proxies' processes.
var shared = []string{
	"ovnlb/actors/supervisor", "ovnlb/backoff", "ovnlb/channel", "ovnlb/messages", "ovnlb/messages/httpjson", "ovnlb/ovn/ovsdb",
}

func list(t *testing.T, arguments ...string) []string {
	output, err := exec.Command("go", append([]string{"list"}, arguments...)...).Output()
	require.NoError(t, err)
	require.NotEmpty(t, output)
	return strings.Split(strings.TrimSpace(string(output)), "\n")
}

func inHost(name string) bool { return strings.HasPrefix(name+"/", "ovnlb/host/") }

func TestTheDaemonAndTheAgentImportNothingOfEachOther(t *testing.T) {
	for _, name := range list(t, "-deps", "ovnlb/cmd/ovnlb/daemon") {
		assert.False(t, inHost(name), "the daemon imports %s", name)
	}
	for _, name := range list(t, "-deps", "ovnlb/host/...") {
		assert.True(t, !strings.HasPrefix(name, "ovnlb/") || inHost(name) || slices.Contains(shared, name), "the agent imports %s", name)
	}
}

// An embedded pointer is how state comes to be shared without anyone noticing.
func TestNoActorEmbedsAPointerOrAnotherActor(t *testing.T) {
	checked := 0
	for _, directory := range list(t, "-f", "{{.Dir}}", "ovnlb/actors/...", "ovnlb/host/...") {
		actors, structs := declarations(t, directory)
		for _, name := range actors {
			checked++
			for _, field := range structs[name].Fields.List {
				embedded := types.ExprString(field.Type)
				assert.False(t, field.Names == nil && (strings.HasPrefix(embedded, "*") || slices.Contains(actors, embedded)),
					"%s in %s embeds %s", name, directory, embedded)
			}
		}
	}
	assert.Greater(t, checked, 15)
}

// declarations returns a package's structs, and the names of those that receive messages.
func declarations(t *testing.T, directory string) (actors []string, structs map[string]*ast.StructType) {
	paths, err := filepath.Glob(filepath.Join(directory, "*.go"))
	require.NoError(t, err)
	structs = map[string]*ast.StructType{}
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		require.NoError(t, err)
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.TypeSpec); ok {
				structs[spec.Name.Name], _ = spec.Type.(*ast.StructType)
			} else if method, ok := node.(*ast.FuncDecl); ok && method.Recv != nil && method.Name.Name == "Receive" {
				actors = append(actors, strings.TrimPrefix(types.ExprString(method.Recv.List[0].Type), "*"))
			}
		}
	}
	return actors, structs
}
