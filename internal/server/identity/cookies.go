package identity

import (
	"crypto/hkdf"
	"crypto/sha256"
	"net/http"
	"net/url"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// cookies keeps values in the browser, encrypted with a key that comes from the OAuth secret.
type cookies struct {
	key       []byte
	encrypter jose.Encrypter
	template  http.Cookie
}

func newCookies(secret, publicURL string) (c cookies, err error) {
	site, err := url.Parse(publicURL)
	if err != nil {
		return c, err
	}
	c.template = http.Cookie{Path: site.Path + "/", Secure: site.Scheme == "https", HttpOnly: true, SameSite: http.SameSiteLaxMode}
	if c.key, err = hkdf.Key(sha256.New, []byte(secret), nil, "ptb's cookies", 32); err != nil {
		return c, err
	}
	c.encrypter, err = jose.NewEncrypter(jose.A256GCM, jose.Recipient{Algorithm: jose.DIRECT, Key: c.key}, nil)
	return c, err
}

// setCookie seals the cookie's name and its end with the value, so that the browser can change neither.
func setCookie[Value any](c cookies, w http.ResponseWriter, name string, value Value, until time.Time) (err error) {
	cookie := c.template
	cookie.Name, cookie.Expires = name, until
	if cookie.Value, err = jwt.Encrypted(c.encrypter).Claims(jwt.Claims{Subject: name, Expiry: jwt.NewNumericDate(until)}).Claims(value).Serialize(); err == nil {
		http.SetCookie(w, &cookie)
	}
	return err
}

func readCookie[Value any](c cookies, r *http.Request, name string) (value Value, valid bool) {
	cookie, err := r.Cookie(name)
	if err != nil {
		return value, false
	}
	sealed, err := jwt.ParseEncrypted(cookie.Value, []jose.KeyAlgorithm{jose.DIRECT}, []jose.ContentEncryption{jose.A256GCM})
	var claims jwt.Claims
	valid = err == nil && sealed.Claims(c.key, &claims, &value) == nil && claims.ValidateWithLeeway(jwt.Expected{Subject: name}, 0) == nil
	return value, valid
}

func (c cookies) clear(w http.ResponseWriter, name string) {
	cookie := c.template
	cookie.Name, cookie.MaxAge = name, -1
	http.SetCookie(w, &cookie)
}
