package run

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// List is a list of at most MaxFiles entries. A longer one is refused before it takes up memory.
type List[T any] []T

// UnmarshalJSON implements json.Unmarshaler.
func (list *List[T]) UnmarshalJSON(text []byte) error {
	if len(text) < 2*MaxFiles { // too short to hold too many
		return json.Unmarshal(text, (*[]T)(list))
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	_, err := decoder.Token()
	for err == nil && decoder.More() {
		if len(*list) == MaxFiles {
			return fmt.Errorf("it names more than %d files, the limit for one group", MaxFiles)
		}
		var entry T
		err = decoder.Decode(&entry)
		*list = append(*list, entry)
	}
	return err
}
