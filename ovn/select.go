package ovn

import (
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"ovnlb/ovn/ovsdb"
)

// selectsAtOnce keeps a transaction short, since each select may scan a table while the server waits.
const selectsAtOnce = 16

// selectRows returns the rows of each select.
func selectRows[R any](client *ovsdb.Client, selects ...ovsdb.Operation) (tables [][]R, err error) {
	for some := range slices.Chunk(selects, selectsAtOnce) {
		results, err := client.Transact(some...)
		if err != nil {
			return nil, err
		}
		for _, result := range results {
			rows := make([]R, len(result.Rows))
			for i, raw := range result.Rows {
				if err := json.Unmarshal(raw, &rows[i]); err != nil {
					return nil, err
				}
			}
			tables = append(tables, rows)
		}
	}
	return tables, nil
}

// atoms is a selected set of strings or of references.
type atoms []string

func (a *atoms) UnmarshalJSON(raw []byte) error {
	var value any
	err := json.Unmarshal(raw, &value)
	elements := []any{value} // a set of one comes as the bare element
	if tagged, ok := value.([]any); ok && len(tagged) == 2 && tagged[0] == "set" {
		elements, _ = tagged[1].([]any)
	}
	for _, element := range elements {
		if reference, ok := element.([]any); ok && len(reference) == 2 {
			element = reference[1]
		}
		if text, ok := element.(string); ok {
			*a = append(*a, text)
		}
	}
	return err
}

// pairs is a selected map.
type pairs map[string]string

func (p *pairs) UnmarshalJSON(raw []byte) error {
	var tagged [2]jsontext.Value
	var list [][2]string
	err := json.Unmarshal(raw, &tagged)
	if err == nil {
		err = json.Unmarshal(tagged[1], &list)
	}
	*p = pairs{}
	for _, pair := range list {
		(*p)[pair[0]] = pair[1]
	}
	return err
}
