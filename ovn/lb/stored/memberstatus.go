package stored

import (
	"errors"
	"hash/maphash"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"ovnlb/messages"
)

// Every change writes and reads neutron:member_status, so our own spelling of it is handled
// without reflection, which BenchmarkMemberUpdate shows to be worth it. Neither an id nor a status needs escaping.

func formatHealth(old string, health map[string]messages.Operating) string {
	ids := slices.AppendSeq(make([]string, 0, len(health)), maps.Keys(health))
	slices.Sort(ids)
	text := append(make([]byte, 0, scratchSize), '{')
	for i, id := range ids {
		if i > 0 {
			text = append(text, ',')
		}
		text = append(append(append(text, '"'), id...), `":"`...)
		text = append(append(text, health[id]...), '"')
	}
	return keepSpelling(old, append(text, '}'))
}

func parseHealth(text string) (health map[string]messages.Operating, err error) {
	if health = parseOwnHealth(text); health == nil && text != "" && json.Unmarshal([]byte(text), &health) != nil {
		return nil, errors.New("not a JSON object of statuses")
	}
	return health, nil
}

// parseOwnHealth returns nil for what formatHealth did not write. The map shares the text's memory.
func parseOwnHealth(text string) map[string]messages.Operating {
	text, opened := strings.CutPrefix(text, `{"`)
	text, closed := strings.CutSuffix(text, `"}`)
	if !opened || !closed {
		return nil
	}
	health := make(map[string]messages.Operating, strings.Count(text, ",")+1)
	for pair := range strings.SplitSeq(text, `","`) {
		id, status, _ := strings.Cut(pair, `":"`)
		if !messages.ValidID(id) || health[id] != "" || !slices.Contains(memberStatuses, messages.Operating(status)) {
			return nil
		}
		health[id] = messages.Operating(status)
	}
	return health
}

var memberStatuses = []messages.Operating{messages.Online, messages.NoMonitor, messages.Down, messages.Offline, messages.Draining, messages.Degraded}

var failingSeed = maphash.MakeSeed()

// Failing differs, within one process, whenever another set of members is stored as failed.
func (s Stored) Failing() (sum uint64) {
	for id, status := range s.Health {
		if status == messages.Down {
			sum += maphash.String(failingSeed, id)
		}
	}
	return sum
}

// UpdateHealth changes some statuses in the keys of a row that has been decoded without a problem.
func UpdateHealth(keys map[string]string, changed map[string]messages.Operating) {
	present, _ := parseHealth(keys[keyMemberStatus])
	own := map[string]messages.Operating{}
	maps.Copy(own, present)
	maps.Copy(own, changed)
	keys[keyMemberStatus] = formatJSON("", own)
}
