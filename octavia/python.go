package octavia

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Python returns the interpreter that has Octavia: that of the virtual environment that holds this program, since the wheel
// puts it beside Octavia. Otherwise it reads the first line of Octavia's script on PATH.
func Python() string {
	if self, err := os.Executable(); err == nil {
		if _, err := os.Stat(filepath.Join(self, "../../pyvenv.cfg")); err == nil {
			return filepath.Join(filepath.Dir(self), "python")
		}
	}
	path, _ := exec.LookPath("octavia-driver-agent")
	script, err := os.Open(path)
	if err != nil {
		return "python3"
	}
	defer script.Close()
	line, _ := bufio.NewReader(script).ReadSlice('\n')
	for word := range strings.FieldsSeq(strings.TrimPrefix(string(line), "#!")) {
		if strings.HasPrefix(filepath.Base(word), "python") {
			return word
		}
	}
	return "python3"
}
