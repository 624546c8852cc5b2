package proxy

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A damaged file can still be valid JSON or PEM, and then say that less is blocked than the tenant asked for.

// sealStart begins the last member of a sealed object. Release 0.1.0 ignores that member.
const sealStart = `,"checksum":"`

func checksum(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func encode(value any) (string, error) {
	text, err := json.Marshal(value, jsontext.AllowInvalidUTF8(true), json.Deterministic(true))
	return string(text), err
}

// seal adds a checksum to a JSON object that is not empty.
func seal(object string) string {
	return strings.TrimSuffix(object, "}") + sealStart + checksum(object) + `"}`
}

// unseal also reads an object that has no checksum, as release 0.1.0 wrote them, if it knows all its members.
func unseal(text string, value any) (sealed bool, err error) {
	if at := strings.LastIndex(text, sealStart); at >= 0 {
		if sealed = seal(text[:at]+"}") == text; !sealed {
			return false, errors.New("its checksum is wrong")
		}
	}
	if json.Unmarshal([]byte(text), value, json.RejectUnknownMembers(!sealed)) != nil {
		return false, errors.New("it is malformed") // The decoder's error could quote a secret.
	}
	return sealed, nil
}

// namedAfter reports whether a file's name is the start of its content's digest, as with secrets and lists of them.
func namedAfter(name, content string) bool {
	stem := strings.TrimSuffix(name, filepath.Ext(name))
	return stem != "" && strings.HasPrefix(checksum(content), stem)
}
