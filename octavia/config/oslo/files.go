package oslo

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Source is one --config-file or --config-dir argument.
type Source struct {
	Path string
	Dir  bool
}

// Files lists, in reading order, the files that a program of an OpenStack project reads when it is
// given these arguments. A kind of argument that is absent is looked for in the usual places.
func Files(project, program string, sources []Source) ([]string, error) {
	var defaults []Source
	for _, dir := range []bool{false, true} {
		if !slices.ContainsFunc(sources, func(s Source) bool { return s.Dir == dir }) {
			defaults = append(defaults, discover(project, program, dir)...)
		}
	}
	var files []string
	for _, source := range append(defaults, sources...) {
		path, err := filepath.Abs(expandHome(source.Path))
		if err != nil {
			return nil, err
		}
		if !source.Dir {
			files = append(files, path)
			continue
		}
		// oslo.config asks only that the path exists. A file, or a directory that it cannot list, adds nothing.
		if _, err := os.Stat(path); err != nil {
			return nil, fmt.Errorf("configuration directory: %w", err)
		}
		entries, _ := os.ReadDir(path)
		for _, entry := range entries {
			if name := entry.Name(); strings.HasSuffix(name, ".conf") && !strings.HasPrefix(name, ".") {
				files = append(files, filepath.Join(path, name))
			}
		}
	}
	return files, nil
}

func discover(project, program string, dir bool) []Source {
	places := []string{expandHome("~/." + project), expandHome("~"), "/etc/" + project, "/etc"}
	for _, variable := range []string{"SNAP_COMMON", "SNAP"} {
		if root := os.Getenv(variable); root != "" {
			places = append(places, filepath.Join(root, "etc", project))
		}
	}
	suffix := ".conf"
	if dir {
		suffix = ".conf.d"
	}
	var found []Source
	for _, name := range []string{project, program} {
		for _, place := range places {
			path := filepath.Join(place, name+suffix)
			if _, err := os.Stat(path); err == nil {
				found = append(found, Source{Path: path, Dir: dir})
				break
			}
		}
	}
	return found
}

func expandHome(path string) string {
	if home, err := os.UserHomeDir(); err == nil && (path == "~" || strings.HasPrefix(path, "~/")) {
		return home + path[1:]
	}
	return path
}
