package ovsdb

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// UUID refers to a stored row.
type UUID string

// NamedUUID refers to a row inserted by the same transaction.
type NamedUUID string

// Set is a column value of any number of atoms.
type Set[T any] []T

// Map is a column value of string pairs.
type Map map[string]string

// Row maps column names to values: atoms, references, sets or maps.
type Row map[string]any

func (u UUID) MarshalJSONTo(out *jsontext.Encoder) error {
	return writeTokens(out, jsontext.BeginArray, jsontext.String("uuid"), jsontext.String(string(u)), jsontext.EndArray)
}

func (u NamedUUID) MarshalJSONTo(out *jsontext.Encoder) error {
	return json.MarshalEncode(out, [2]string{"named-uuid", string(u)})
}

func (s Set[T]) MarshalJSONTo(out *jsontext.Encoder) error {
	return json.MarshalEncode(out, [2]any{"set", []T(s)})
}

func (m Map) MarshalJSONTo(out *jsontext.Encoder) error {
	err := writeTokens(out, jsontext.BeginArray, jsontext.String("map"), jsontext.BeginArray)
	for key, value := range m {
		if err == nil {
			err = writeTokens(out, jsontext.BeginArray, jsontext.String(key), jsontext.String(value), jsontext.EndArray)
		}
	}
	if err != nil {
		return err
	}
	return writeTokens(out, jsontext.EndArray, jsontext.EndArray)
}

func writeTokens(out *jsontext.Encoder, tokens ...jsontext.Token) error {
	for _, token := range tokens {
		if err := out.WriteToken(token); err != nil {
			return err
		}
	}
	return nil
}

// Condition is a column, a function such as "==" or "includes", and a value.
type Condition [3]any

// Equal selects the rows in which a column has this value. Any column but _uuid costs a scan.
func Equal(column string, value any) Condition { return Condition{column, "==", value} }

// Is selects one row.
func Is(uuid string) Condition { return Equal("_uuid", UUID(uuid)) }

// Mutation is a column, "insert" or "delete", and a set or map.
type Mutation [3]any

// Operation is one step of a transaction (RFC 7047, section 5.2).
type Operation struct {
	Op        string      `json:"op"`
	Table     string      `json:"table,omitzero"`
	Where     []Condition `json:"where,omitzero"`
	Row       Row         `json:"row,omitzero"`
	Rows      []Row       `json:"rows,omitzero"`
	Columns   []string    `json:"columns,omitzero"`
	Mutations []Mutation  `json:"mutations,omitzero"`
	UUIDName  string      `json:"uuid-name,omitzero"`
	Until     string      `json:"until,omitzero"`
	Timeout   *int        `json:"timeout,omitzero"`
	Lock      string      `json:"lock,omitzero"`
}

// Insert adds a row. Later operations can refer to it by name, which may be empty.
func Insert(table string, name NamedUUID, row Row) Operation {
	return Operation{Op: "insert", Table: table, Row: row, UUIDName: string(name)}
}

func Update(table string, where Condition, row Row) Operation {
	return Operation{Op: "update", Table: table, Where: []Condition{where}, Row: row}
}

func Mutate(table string, where Condition, mutations ...Mutation) Operation {
	return Operation{Op: "mutate", Table: table, Where: []Condition{where}, Mutations: mutations}
}

func Delete(table string, where Condition) Operation {
	return Operation{Op: "delete", Table: table, Where: []Condition{where}}
}

// Select reads some columns, or with nil all of them, of the rows that meet every condition.
func Select(table string, columns []string, where ...Condition) Operation {
	return Operation{Op: "select", Table: table, Columns: columns, Where: append([]Condition{}, where...)}
}

// Guard fails the transaction at once unless the selected rows are exactly these.
func Guard(table string, where Condition, columns []string, rows ...Row) Operation {
	return Operation{
		Op: "wait", Table: table, Where: []Condition{where}, Columns: columns,
		Rows: append([]Row{}, rows...), Until: "==", Timeout: new(0),
	}
}

// AssertLock fails the transaction unless this connection holds the lock.
func AssertLock(name string) Operation { return Operation{Op: "assert", Lock: name} }

// Result is the outcome of one operation.
type Result struct {
	Count   int              `json:"count"`
	UUID    [2]string        `json:"uuid"`
	Rows    []jsontext.Value `json:"rows"`
	Error   string           `json:"error"`
	Details string           `json:"details"`
}

// ErrStale matches a transaction that failed because what it had read has changed since.
var ErrStale = errors.New("the rows have changed")

// Rejection is a transaction that the server certainly did not commit.
type Rejection struct {
	Kind    string
	Details string
}

func (r *Rejection) Error() string { return fmt.Sprintf("OVSDB: %s: %s", r.Kind, r.Details) }

func (r *Rejection) Is(target error) bool {
	return target == ErrStale && (r.Kind == "timed out" || r.Kind == "referential integrity violation")
}

// check looks at every result: the server reports a failed commit as one more than it was asked for.
func check(results []Result, operations int) error {
	for _, result := range results {
		switch result.Error {
		case "":
		case "cluster error":
			return fmt.Errorf("OVSDB: outcome unknown: %s", result.Details)
		default:
			return &Rejection{Kind: result.Error, Details: result.Details}
		}
	}
	if len(results) != operations {
		return fmt.Errorf("OVSDB: %d results for %d operations", len(results), operations)
	}
	return nil
}
