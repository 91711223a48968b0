package pg

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// layout is how to read the relation, as the catalog described it last.
type layout struct {
	selectFrom string // the lookup up to its list of hashes
	lookup     string // the whole lookup, with the hashes as $1
	// wrongChannel means that the relation has the shipped triggers, and no trigger
	// notifies on the channel that the store listens to.
	wrongChannel bool
}

// inspectQuery describes the relation $1 and the channel $2. It reads the catalog
// alone, so a lock on the relation does not hold it up. It has no row if there is
// no such relation, and else gives:
//
//   - the columns that the role may read, with a NUL after each;
//   - whether the shipped triggers are on the relation or on a table behind it, while
//     neither they nor any other trigger there names the channel;
//   - whether the shipped table there has been upgraded to lists of models.
const inspectQuery = `
WITH RECURSIVE sources(oid) AS (
	SELECT to_regclass($1)::oid
	UNION
	SELECT d.refobjid FROM sources s
	JOIN pg_rewrite r ON r.ev_class = s.oid
	JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid AND d.refclassid = 'pg_class'::regclass
), triggers AS (
	SELECT p.proname, CASE p.proname
		WHEN 'access_tokens_notify' THEN strpos(p.prosrc, 'pg_notify(' || quote_literal($2::text)) > 0
		WHEN 'access_tokens_keep_models' THEN false
		ELSE strpos(p.prosrc || encode(t.tgargs, 'escape'), $2::text) > 0 END AS names_channel
	FROM pg_trigger t JOIN pg_proc p ON p.oid = t.tgfoid
	WHERE t.tgrelid = ANY (ARRAY(SELECT oid FROM sources)) AND NOT t.tgisinternal
)
SELECT
	(SELECT string_agg(convert_to(attname, 'UTF8') || decode('00', 'hex'), '') FROM pg_attribute
		WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped AND has_column_privilege(attrelid, attnum, 'SELECT')),
	EXISTS (SELECT FROM triggers WHERE proname = 'access_tokens_notify') AND NOT EXISTS (SELECT FROM triggers WHERE names_channel),
	EXISTS (SELECT FROM triggers WHERE proname = 'access_tokens_keep_models')
WHERE to_regclass($1) IS NOT NULL`

// relationInfo is the result of inspectQuery.
type relationInfo struct {
	exists, wrongChannel, upgraded bool
	readable                       []string
}

// inspect returns the relation's layout, or why it cannot be read.
func (r *reader) inspect(ctx context.Context) (layout, error) {
	var info relationInfo
	params := [][]byte{[]byte(r.config.quotedRelation()), []byte(r.config.Listen)}
	err := r.conn.query(ctx, inspectStatement, inspectQuery, params, func(values [][]byte) {
		info = relationInfo{
			exists:       true,
			readable:     strings.FieldsFunc(string(values[0]), func(c rune) bool { return c == 0 }),
			wrongChannel: values[1][0] != 0,
			upgraded:     values[2][0] != 0,
		}
	})
	switch {
	case err != nil:
		return layout{}, fmt.Errorf("looking for %s: %w", r.config.Relation, err)
	case !info.exists:
		return layout{}, fmt.Errorf("relation %q does not exist", r.config.Relation)
	case len(info.readable) == 0:
		return layout{}, fmt.Errorf("permission denied for relation %q: the role needs SELECT on it", r.config.Relation)
	}

	columns := info.withOptional(r.config.Columns)
	for _, name := range []string{columns.Hash, columns.Model, columns.Provider, columns.Expires, columns.KeyID, columns.Models} {
		if name != "" && !info.has(name) {
			return layout{}, fmt.Errorf("column %q of relation %q does not exist, or the role may not read it", name, r.config.Relation)
		}
	}
	l := layout{selectFrom: selectFrom(r.config.quotedRelation(), columns), wrongChannel: info.wrongChannel}
	l.lookup = l.query("$1")
	return l, nil
}

func (info relationInfo) has(column string) bool { return slices.Contains(info.readable, column) }

// withOptional adds the columns that are read although nobody has named them.
func (info relationInfo) withOptional(c Columns) Columns {
	if c.KeyID == "" && info.has("key_id") {
		c.KeyID = "key_id"
	}
	// A column named models could mean anything, unless it stands beside one that
	// only the shipped view or table has.
	shipped := info.upgraded && (info.has("models_expire_at") || info.has("token_hint"))
	if c.Models == "" && shipped && info.has("models") {
		c.Models = "models"
	}
	// The shipped view leaves expires_at NULL for a token of patterns alone, which
	// hides the token from readers that know no patterns.
	if c.Models != "" && c.Expires == shippedExpires && info.upgraded && info.has("models_expire_at") {
		c.Expires = "models_expire_at"
	}
	return c
}

// selectFrom gives its results fixed types, whatever the columns' types are.
func selectFrom(relation string, c Columns) string {
	keyID, models := "NULL", "NULL"
	if c.KeyID != "" {
		keyID = quote(c.KeyID)
	}
	if c.Models != "" {
		models = "to_json(" + quote(c.Models) + ")"
	}
	return fmt.Sprintf(
		`SELECT %[1]s::text, %[2]s::text, %[3]s::text, %[4]s::text, %[5]s::timestamptz, %[6]s::text FROM %[7]s WHERE %[5]s > now() AND %[1]s`,
		quote(c.Hash), quote(c.Model), quote(c.Provider), keyID, quote(c.Expires), models, relation)
}

// query returns the lookup of an array of hashes. It leaves the array's type to the
// server, which picks the one that suits the hash column's index.
func (l layout) query(hashes string) string { return l.selectFrom + " = ANY(" + hashes + ")" }
