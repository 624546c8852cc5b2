package layout

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachYesOfTheFeatureMatrixNamesATest(t *testing.T) {
	root, tests := os.DirFS("../.."), map[string]bool{}
	definition := regexp.MustCompile(`(?m)^(?:def|func) ([tT]est\w+)\(`)
	for _, top := range []string{"test", "host"} {
		require.NoError(t, fs.WalkDir(root, top, func(path string, _ fs.DirEntry, err error) error {
			switch filepath.Ext(path) {
			case ".json":
				tests[strings.TrimSuffix(filepath.Base(path), ".json")] = true
			case ".py", ".go":
				var text []byte
				text, err = fs.ReadFile(root, path)
				for _, found := range definition.FindAllSubmatch(text, -1) {
					tests[string(found[1])] = true
				}
			}
			return err
		}))
	}
	page, err := fs.ReadFile(root, "docs/features.md")
	require.NoError(t, err)
	assert.Equal(t, 142, strings.Count(string(page), "\n| ")-strings.Count(string(page), "\n| Feature "))
	for _, yes := range regexp.MustCompile("\\| Yes[^`|]*`?([\\w-]*)").FindAllSubmatch(page, -1) {
		assert.True(t, tests[string(yes[1])], "no test stands behind %q", yes[0])
	}
}
