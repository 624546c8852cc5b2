package oslo

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

type typedOption struct {
	Section, Kind string
	Option
}

// The texts are secrets, because only those may span lines.
var sampleOptions = []typedOption{
	{DefaultSection, "text", Option{Name: "host", Default: "here", Secret: true}},
	{"auth", "text", Option{Name: "user", Deprecated: "user_name", Secret: true}},
	{"auth", "text", Option{Name: "password", Secret: true}},
	{"auth", "bool", Option{Name: "insecure", Default: "false"}},
	{"ovn", "text", Option{Name: "key", Default: "/etc/$host.pem", Secret: true}},
	{"ovn", "list", Option{Name: "servers", Default: "a,b"}},
	{"ovn", "int", Option{Name: "timeout", Default: "180"}},
	{"ovn", "float", Option{Name: "interval", Default: "1.5"}},
}

type sample struct {
	Sources     []Source
	Environment map[string]string
	files       map[string]string
}

func TestAgreesWithOsloConfig(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(1, 2))}
	samples := make([]sample, 1500)
	root := t.TempDir()
	for i := range samples {
		samples[i] = g.sample(t, filepath.Join(root, fmt.Sprint(i)))
	}
	request, err := json.Marshal(map[string]any{"Options": sampleOptions, "Cases": samples})
	require.NoError(t, err)
	oracle := exec.CommandContext(t.Context(), "/usr/bin/python3", "-X", "utf8", "testdata/oracle.py")
	var complaints bytes.Buffer
	oracle.Stdin, oracle.Stderr = bytes.NewReader(request), &complaints
	reply, err := oracle.Output()
	require.NoError(t, err, "%s", &complaints)
	var expected []json.RawMessage
	require.NoError(t, json.Unmarshal(reply, &expected))
	require.Len(t, expected, len(samples))

	accepted := 0
	for i, s := range samples {
		for variable, value := range s.Environment {
			t.Setenv(variable, value)
		}
		values := readSample(s)
		for variable := range s.Environment {
			require.NoError(t, os.Unsetenv(variable))
		}
		if values != nil {
			accepted++
		}
		actual, err := json.Marshal(values)
		require.NoError(t, err)
		require.JSONEq(t, string(expected[i]), string(actual), "%+v\n%q\n%q", s.Sources, s.Environment, s.files)
	}
	require.InDelta(t, 0.7, float64(accepted)/float64(len(samples)), 0.2, "both outcomes should be common")
}

// readSample answers in the oracle's terms; nil means that the files were refused.
func readSample(s sample) map[string]any {
	files, err := Files("sample", "sample-agent", s.Sources)
	if err != nil {
		return nil
	}
	conf, err := Read(files)
	if err != nil {
		return nil
	}
	for _, o := range sampleOptions {
		conf.Declare(o.Section, o.Option)
	}
	values := map[string]any{}
	for _, o := range sampleOptions {
		section := conf.Declare(o.Section)
		var value any
		switch o.Kind {
		case "text":
			value = section.Text(o.Name)
		case "list":
			value = section.List(o.Name)
		case "bool":
			value = section.Bool(o.Name)
		case "int":
			value = section.Int(o.Name, -1000)
		case "float":
			value = section.Float(o.Name, -1000)
		}
		values[o.Section+"."+o.Name] = map[string]any{"value": value}
		if conf.err != nil {
			values[o.Section+"."+o.Name], conf.err = "refused", nil
		}
	}
	return values
}

type generator struct{ *rand.Rand }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) sample(t *testing.T, home string) sample {
	s := sample{Environment: map[string]string{"HOME": home}, files: map[string]string{}}
	for _, name := range []string{
		"a.conf", "b.conf", "d/10.conf", "d/9.conf", "d/Z.conf", "d/a.conf", "d/.hidden.conf", "d/old.conf.bak",
		".sample/sample.conf", "sample.conf", "sample-agent.conf", "sample.conf.d/x.conf",
		".sample/sample-agent.conf.d/x.conf",
	} {
		if name == "a.conf" || g.IntN(3) > 0 {
			s.files[name] = g.file()
			path := filepath.Join(home, name)
			require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
			require.NoError(t, os.WriteFile(path, []byte(s.files[name]), 0o600))
		}
	}
	for range g.IntN(4) {
		name := g.pick("a.conf", "a.conf", "b.conf", "d", "d")
		s.Sources = append(s.Sources,
			Source{Path: g.pick(home, "~") + "/" + name, Dir: name == "d" || name == "a.conf" && g.IntN(4) == 0})
	}
	if g.IntN(3) == 0 {
		o := sampleOptions[g.IntN(len(sampleOptions))]
		s.Environment[strings.ToUpper("OS_"+o.Section+"__"+o.Name)] = g.value(o.Kind)
	}
	return s
}

func (g generator) file() string {
	var lines []string
	for range g.IntN(5) {
		o := sampleOptions[g.IntN(len(sampleOptions))]
		lines = append(lines,
			"["+g.pick(o.Section, o.Section, o.Section, strings.ToUpper(o.Section), "default", " "+o.Section)+"]")
		for range 1 + g.IntN(3) {
			key := g.pick(o.Name, o.Name, o.Name, o.Name, strings.ToUpper(o.Name), "\u00a0"+o.Name)
			if o.Deprecated != "" {
				key = g.pick(key, o.Deprecated)
			}
			quote := g.pick("", "", "", `"`, "'")
			lines = append(lines,
				key+g.pick("=", " = ", ":", "\t: ")+quote+g.value(o.Kind)+quote+g.pick("", "", " \t", "\x1c"))
			if o.Kind == "text" && g.IntN(6) == 0 {
				lines = append(lines, g.pick(" ", "\t")+g.pick("more", "# more", "[ovn]", "'x'"))
			}
			if g.IntN(4) == 0 {
				lines = append(lines, g.pick("", "  ", "# a = b", "; [auth]"))
			}
		}
	}
	if g.IntN(20) == 0 {
		at := g.IntN(len(lines) + 1)
		odd := g.pick("words", "[auth", "[]", "= 1", "[ovn] # note", "\n indented", "a = b", "[a]b]", "\xff")
		lines = append(lines[:at:at], append([]string{odd}, lines[at:]...)...)
	}
	return strings.Join(lines, g.pick("\n", "\n", "\r\n", "\r")) + g.pick("", "\n")
}

func (g generator) value(kind string) string {
	switch kind {
	case "bool":
		return g.pick("true", "True", "ON", "yes", "1", "false", "No", "off", "0", "", "y", "true # note")
	case "int":
		return g.pick("5", "+7", "-3", "007", "1_000", " 8 ", "1.0", "0x10", "1e3", "_1", "5 ; s", "1,000")
	case "float":
		return g.pick("5", "0.25", ".5", "5.", "1e2", "1E-2", "1_0.5", "-2", ".", "1,5", "e3", "0x1p2", "1._5")
	}
	var value strings.Builder
	for range g.IntN(5) {
		if kind == "list" {
			value.WriteString(g.pick("tcp:a:1", "b", ",", ", ", " ,", "$$", "'"))
		} else {
			value.WriteString(g.pick("p", "é", "#", " ;", "=", ":", " ", `"`, "'", `\`, `\$`, "$$", "$", "$1", "${",
				"}", "-",
				"$host", "${host}", "${user}", "$auth.user", "${ovn.key}", "${password}", "$absent", "$auth"))
		}
	}
	return value.String()
}
