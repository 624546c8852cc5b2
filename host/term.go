package host

import (
	"os"
	"strconv"
)

// termFile holds the highest term that the agent has seen, so that a deposed daemon is still refused after
// the agent's restart. Like the proxies, it does not outlive a reboot.
type termFile string

func termFileOf(host string) termFile { return termFile("/run/ovnlb-" + host + ".term") }

// load takes a missing or damaged file for no term, since the present lock holder soon sends one.
func (f termFile) load() int64 {
	text, _ := os.ReadFile(string(f))
	term, err := strconv.ParseInt(string(text), 10, 62)
	if err != nil {
		return 0
	}
	return term
}

func (f termFile) save(term int64) error {
	return os.WriteFile(string(f), strconv.AppendInt(nil, term, 10), 0o600)
}
