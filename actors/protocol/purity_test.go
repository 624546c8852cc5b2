package protocol

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPackageHasNoIOClockLockOrGoroutine(t *testing.T) {
	names, err := filepath.Glob("*.go")
	require.NoError(t, err)
	for _, name := range names {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		require.NoError(t, err)
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.ImportSpec:
				assert.Contains(t, []string{"cmp", "maps", "slices", "time", "ovnlb/backoff", "ovnlb/messages"}, strings.Trim(node.Path.Value, `"`), name)
			case *ast.GoStmt, *ast.ChanType:
				t.Errorf("%s has a goroutine or a channel", name)
			case *ast.SelectorExpr:
				if from, ok := node.X.(*ast.Ident); ok && from.Name == "time" {
					assert.Regexp(t, `^(Time|Duration|UnixMilli|Millisecond|Second|Minute|Hour)$`, node.Sel.Name, name)
				}
			}
		}
	}
}
