package cancel

import (
	"strconv"
	"strings"
	"sync"
)

// Redis Cluster spreads keys over 16,384 slots. go-redis keeps its own function for that private.
const slots = 16384

// slotOf is the CRC-16 of the key, or of its tag if it has one: the text within its first braces.
func slotOf(key string) int {
	if _, rest, opens := strings.Cut(key, "{"); opens {
		if tag, _, closes := strings.Cut(rest, "}"); closes && tag != "" {
			key = tag
		}
	}
	var crc uint16
	for _, b := range []byte(key) {
		crc ^= uint16(b) << 8
		for range 8 {
			crc = crc<<1 ^ crc>>15*0x1021
		}
	}
	return int(crc) % slots
}

// slotTags has, for each slot, a tag in braces that puts a key there.
var slotTags = sync.OnceValue(func() *[slots]string {
	var tags [slots]string
	for i, missing := 0, slots; missing > 0; i++ {
		tag := strconv.Itoa(i)
		if slot := slotOf(tag); tags[slot] == "" {
			tags[slot] = "{" + tag + "}"
			missing--
		}
	}
	return &tags
})

// beside makes a key in the same slot as another, so that one script may use both.
func beside(prefix, key string) string {
	if strings.Contains(key, "}") { // a branch's name may have braces, and a tag can't
		return prefix + slotTags()[slotOf(key)] + key
	}
	return prefix + "{" + key + "}"
}
