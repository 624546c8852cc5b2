package life

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// allowed has each package that may be imported. One that also does I/O has the names that may be used.
var allowed = map[string]string{
	"cmp": ".*", "errors": ".*", "maps": ".*", "net/netip": ".*", "slices": ".*",
	"ovnlb/backoff": ".*", "ovnlb/host/haproxy": ".*", "ovnlb/messages": ".*",
	"fmt":                       "Errorf|Sprintf",
	"reflect":                   "DeepEqual",
	"time":                      "Time|Duration|Nanosecond|Microsecond|Millisecond|Second|Minute|Hour",
	"ovnlb/host/haproxy/master": "ErrBusy|Info|Listener|Number|Patience|Processes|Server|Stats",
	"ovnlb/host/cgroup":         "Usage",
	"ovnlb/host/forward":        "Knowledge|Limits|Reading|Rules|RulesFor",
	"ovnlb/host/keepalived":     "Fit|Preferred|Rank|Unfit",
	"ovnlb/host/jail":           "Activity",
	"ovnlb/host/namespace":      "AnnouncementDue|WarmUp",
	"ovnlb/host/probe":          "Outcome|Tally",
}

func TestPackageHasNoIOClockLockOrGoroutine(t *testing.T) {
	names, err := filepath.Glob("*.go")
	require.NoError(t, err)
	for _, name := range names {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		require.NoError(t, err)
		imported := map[string]string{}
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.ImportSpec:
				from := strings.Trim(node.Path.Value, `"`)
				assert.Contains(t, allowed, from, name)
				assert.Nil(t, node.Name, name)
				imported[path.Base(from)] = allowed[from]
			case *ast.GoStmt, *ast.ChanType:
				t.Errorf("%s has a goroutine or a channel", name)
			case *ast.SelectorExpr:
				if from, ok := node.X.(*ast.Ident); ok && imported[from.Name] != "" {
					assert.Regexp(t, "^("+imported[from.Name]+")$", node.Sel.Name, name)
				}
			}
		}
	}
}
