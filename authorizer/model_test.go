package authorizer_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/tokenstore"
)

func TestAmbiguousBodiesGet400WithTheCause(t *testing.T) {
	auth, _ := setUp(t, authorizer.Config{AllowAnyModel: true})
	for cause, bodies := range map[string][]string{
		"is repeated": {
			`{"model":"A","model":"B"}`, `{"model":"B","model":"A"}`, `{"model":"A","mod\u0065l":"B"}`, `{"model":"A","model":null}`,
			`{"stream":false,"stream":true}`, `{"stream_options":{},"stream_options":{}}`,
			`{"stream_options":{"include_usage":true,"include_usage":false}}`,
		},
		"another letter case": {
			`{"model":"B","Model":"A"}`, `{"MODEL":"B"}`, `{"ſtream":true}`, `{"Stream_Options":{}}`, `{"stream_options":{"Include_Usage":false}}`,
		},
		"must be a string":      {`{"model":null}`, `{"model":["B"]}`, `{"model":1}`, `{"tools":[{"model":["B"]}]}`},
		"must be true or false": {`{"stream":1}`, `{"stream":"true"}`},
		"must be an object":     {`{"stream_options":[]}`},
		"not a JSON object":     {``, `[]`, `null`, `"x"`, "\ufeff{}", "model=B"},
		"goes on after":         {`{"model":"A"}{"model":"B"}`, `{"model":"A"} x`},
		"not valid JSON":        {`{"t":NaN,"model":"B"}`, `{"model":"A",}`, `{"model":"A"`, `{"tools":[`, `{"models":[1,`, `{'model':'B'}`},
		"UTF-8":                 {"{\"model\":\"A\xff\"}", "\xff\xfe{\x00}\x00"},
		"not valid Unicode":     {`{"model":"\ud800"}`},
	} {
		for _, body := range bodies {
			out := serve(auth, newRequest(chat, body))
			out.assertRefused(t, 400, body)
			assert.Contains(t, out.Body.String(), cause, body)
		}
	}
	deep := `{"tools":` + strings.Repeat("[", 1_000_000)
	serve(auth, newRequest(chat, deep)).assertRefused(t, 400)
}

func TestEveryModelNamedMustBeTheTokens(t *testing.T) {
	auth, _ := setUp(t, authorizer.Config{})
	lax, _ := setUp(t, authorizer.Config{AllowAnyModel: true})
	for _, member := range []string{
		`"fallbacks":[{"model":"?"}]`, `"fallbacks":["A","?"]`, `"Fallbacks":[{"MODEL":"?"}]`, `"models":["A","A","?"]`,
		`"fallbacks":[{"model":"?","model":"A"}]`, `"fallbacks":[{"model":"A","tools":[{"model":"?"}]}]`,
		`"tools":[{"type":"function"},{"type":"image_generation","model":"?"}]`, `"tools":[{"svg":{"model":"?"}}]`,
		`"tools":[],"tools":[{"model":"?"}]`, `"input":["x",{"type":"tool_search_output","tools":[{"model":"?"}]}]`,
		`"moderation":{"model":"?"}`, `"svg":{"model":"?"}`, `"context_window_fallbacks":["?"]`,
	} {
		body := `{"model":"A",` + member + `}`
		own, other := strings.ReplaceAll(body, "?", "A"), strings.ReplaceAll(body, "?", "B")
		assert.Equal(t, own, serve(auth, newRequest(chat, own)).body)
		assert.Equal(t, other, serve(lax, newRequest(chat, other)).body)
		out := serve(auth, newRequest(chat, other))
		out.assertRefused(t, 403, other)
		assert.Contains(t, out.Body.String(), `"forbidden: model not allowed for this token"`)
	}

	for _, member := range []string{`"fallbacks":"default"`, `"fallbacks":[{"A":["B"]}]`, `"api_base":"x"`, `"user_config":{}`, `"preset":"x"`, `"lora_path":"x"`} {
		serve(auth, newRequest(chat, `{"model":"A",`+member+`}`)).assertRefused(t, 403, member)
	}
	for _, r := range []*http.Request{
		newRequest(chat+"?model=B", `{"model":"A"}`),
		newRequest(chat+"?model=A&Mod%65l=B", `{"model":"A"}`),
		newRequest(chat+"?models[]=B", `{"model":"A"}`),
		newRequest(chat, `{"model":"A"}`, "X-LiteLLM-Model", "B"),
		newRequest(chat, `{"model":"B"}`, "Content-Type", "text/plain"),
		newRequest(chat, `{"model":"B"}`, "Content-Type", "multipart/form-data; boundary=x"),
		newRequest(chat, `{"model":"B"}`),
		newRequest("POST /api/show", `{"model":"","name":"B"}`),
		newRequest("POST /api/show", `{"name":"B","model":"A"}`),
	} {
		serve(auth, r).assertRefused(t, 403, r)
	}
	serve(auth, newRequest(chat+"?x=1;model=B", `{"model":"A"}`)).assertRefused(t, 400)
	serve(auth, newRequest(chat+"?model=", `{"model":"A"}`)).assertRefused(t, 400)
}

func TestOtherKeysCalledModelAreData(t *testing.T) {
	auth, _ := setUp(t, authorizer.Config{})
	body := `{"messages":[{"model":"B","content":"{\"model\":\"B\"} \ud83d"}],"metadata":{"model":"B","model":"C"},"name":"B",
		"tools":[{"function":{"parameters":{"properties":{"model":{}}}},"input_schema":{"model":"B"},"model":null}],"model":"\u0041"}`
	assert.Equal(t, body, serve(auth, newRequest(chat, body)).body)
}

func TestJSONUnderAMisleadingLabelIsRelabelled(t *testing.T) {
	auth, _ := setUp(t, authorizer.Config{})
	for label, want := range map[string]string{
		"application/x-www-form-urlencoded": "application/json",
		"application/json; charset=utf-7":   "application/json",
		"application/json; charset=UTF-8":   "application/json; charset=UTF-8",
	} {
		out := serve(auth, newRequest(chat, `{"x":"&model=B&","model":"A","+AG0-odel":"B"}`, "Content-Type", label))
		assert.Equal(t, want, out.next.Header.Get("Content-Type"))
	}
}

func TestABodyWithoutAModelIsGivenTheTokens(t *testing.T) {
	auth, store := setUp(t, authorizer.Config{})
	for _, c := range [][3]string{
		{chat, ` { } `, ` {"model":"A" } `},
		{chat, `{"n":1}`, `{"model":"A","n":1}`},
		{chat, `{"n":1,"model": ""}`, `{"n":1,"model": "A"}`},
		{chat + "?model=A", `{}`, `{"model":"A"}`},
		{"POST /runs", `{"input":[]}`, `{"agent_name":"A","input":[]}`},
		{"POST /api/show", `{"model":"","name":""}`, `{"model":"A","name":""}`},
		{"POST /api/show", `{"model":"","name":"A"}`, `{"model":"","name":"A"}`},
		{"POST /", `{"jsonrpc":"2.0"}`, `{"jsonrpc":"2.0"}`},
	} {
		out := serve(auth, newRequest(c[0], c[1]))
		require.Equal(t, c[2], out.body)
		assert.EqualValues(t, len(c[2]), out.next.ContentLength)
		again, err := out.next.GetBody()
		require.NoError(t, err)
		body, _ := io.ReadAll(again)
		assert.Equal(t, c[2], string(body))
	}

	store.Add("quoted", tokenstore.Row{Model: `A","x":"`})
	assert.Equal(t, `{"model":"A\",\"x\":\""}`, serve(auth, newRequest(chat, `{}`, "Authorization", "Bearer quoted")).body) //nolint:testifylint // the bytes count
	store.Add("modelless", tokenstore.Row{})
	serve(auth, newRequest(chat, `{}`, "Authorization", "Bearer modelless")).assertRefused(t, 403)
}

func form(parts ...string) string {
	return "--bound\r\n" + strings.Join(parts, "\r\n--bound\r\n") + "\r\n--bound--\r\n"
}

func part(parameters, value string) string {
	return "Content-Disposition: form-data; " + parameters + "\r\n\r\n" + value
}

func upload(body string) *http.Request {
	return newRequest("POST /v1/audio/transcriptions", body, "Content-Type", "multipart/form-data; boundary=bound")
}

func TestAFormFieldThatDecidesThePriceMustBePlain(t *testing.T) {
	auth, _ := setUp(t, authorizer.Config{})
	for _, n := range []string{part(`name="n"`, strings.Repeat(" ", 5000)+"10"), "Content-Transfer-Encoding: base64\r\n" + part(`name="n"`, "MTA=")} {
		r := upload(form(part(`name="model"`, "A"), n))
		r.URL.Path = "/v1/images/edits"
		serve(auth, r).assertRefused(t, 400)
	}
}

func TestForms(t *testing.T) {
	auth, _ := setUp(t, authorizer.Config{})
	file, a, b := part(`name="file"; filename="a.wav"`, "RIFF"), part(`name="model"`, "A"), part(`name="model"`, "B")

	large := form(part(`name="file"; filename*=UTF-8''%C3%A9.wav`, strings.Repeat("\x00\xff\r\n-", 4<<20)), a)
	assert.True(t, large == serve(auth, upload(large)).body, "forwarded byte for byte") //nolint:testifylint // no diff of 20 MB

	serve(auth, upload(form(file, b))).assertRefused(t, 403)
	serve(auth, upload(form(file, a, part(`name="models[]"`, "B")))).assertRefused(t, 403)
	for _, body := range []string{
		form(a, file, b), form(a, a), form(part(`name="Model"`, "B")), form(part(`name="model"`, "")),
		form(part(`name="model"; filename="m"`, "A")), form(a, part(`name="model"; name*=UTF-8''x`, "B")),
		form(a, part(`name="mod%65l"`, "B")), form(a, part(`name="x"; name="model"`, "B")),
		form(a, "Content-Disposition: form-data; name=x\r\n"+b), form("Content-Transfer-Encoding: base64\r\n" + a),
		form(a, file+"\n--bound\n"+b), form(a) + form(b), `{"model":"B"}` + "\r\n" + form(a),
		strings.TrimSuffix(form(a), "--bound--\r\n"), "",
	} {
		serve(auth, upload(body)).assertRefused(t, 400, body)
	}
	for _, parameters := range []string{"boundary=other; boundary*=UTF-8''bound", "boundary=bound; charset=utf-7"} {
		r := upload(form(a))
		r.Header.Set("Content-Type", "multipart/form-data; "+parameters)
		serve(auth, r).assertRefused(t, 400)
	}

	for _, body := range []string{form(file), "\r\n" + form(file), strings.ReplaceAll(form(file), "\r", "")} {
		granted := upload(serve(auth, upload(body)).body)
		assert.Equal(t, "A", granted.FormValue("model"))
		assert.Len(t, granted.MultipartForm.File["file"], 1)
	}
}
