package policy

import (
	"fmt"
	"math"
	"strings"
)

// Parse reads "common-end", which "" means too, "fixed", or "fixed:TARGET/FLOOR/TAPER".
func Parse(text string) (Policy, error) {
	switch name := strings.ToLower(strings.TrimSpace(text)); name {
	case "", "common-end":
		return Policy{}, nil
	case "fixed":
		return Policy{Fixed: &Fixed{Target: 600, Floor: 120, Taper: 3}}, nil
	default:
		var f Fixed
		_, err := fmt.Sscanf(name+"\n", "fixed:%g/%g/%g\n", &f.Target, &f.Floor, &f.Taper)
		if err == nil && f.Floor > 0 && f.Target >= f.Floor && f.Taper > 0 && !math.IsInf(f.Target+f.Taper, 0) {
			return Policy{Fixed: &f}, nil
		}
	}
	return Policy{}, fmt.Errorf("%q is no policy; use common-end, fixed, or fixed:TARGET/FLOOR/TAPER, as in fixed:600/120/3", text)
}
