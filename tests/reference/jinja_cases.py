"""Writes tests/fixtures/jinja.json: what Jinja2 makes of small templates, or null."""

import json
from pathlib import Path

from transformers.utils.chat_template_utils import _compile_jinja_template

VARIABLES = {
    "word": " Añb語😀 ",
    "odd": 'it\'s "so"\\\n\x01\x7f\u00a0\u200b é😀<&>',
    "rows": [{"n": 2, "s": "b", "d": {"k": 1}}, {"n": 1, "s": "B"}, {"n": 2, "s": "a"}],
    "schema": {"type": "x", "items": [1.0, 1e16, 1.5e-5, None, True, {}], "big": 2**64 - 1},
}
TEMPLATES = [
    # White space, comments and literals.
    "a\n  {% if true %}\n  b\n\t{% endif %}  \n c\n\n",
    "a \n {#- c #}\n b {#+ c +#}\n  {%+ if 1 -%} \n d {%- endif +%}\n {{ 1 }} {{- 2 -}}\u00a0 e",
    "a\r\n {% if 1 %}\r\nb\r{% endif %}\r\n{{ 'c\r\n' }}\r\n",
    " {% raw %}\n{{ a }} {% if %}\n  {% endraw %}\nb {%- raw -%} c {%- endraw -%} d",
    r"{{ 'a\n\t\\\'\x41\u00e9\U0001F600\101\q' " + '"b\\"" }}{{ "}}" }}{{ {1: {2: 3}} }}',
    "{{ 1_000 }} {{ 1.50 }} {{ 2e3 }} {{ [[1, 2]].0.1 }} {{ (1,) }} {{ () }} {{ 1, None, True }}",
    # Operators.
    "{{ 7 // -2 }} {{ -7 % 3 }} {{ 7 / 2 }} {{ 2 ** 3 ** 2 }} {{ 2 ** -1 }} {{ -7.5 // 2 }}",
    "{{ 1 + 2 * 3 ~ 4 }}",
    "{{ 1 ~ 2 * 3 ~ none ~ nothing }} {{ true + 1 }} {{ 'ab' * 2 }} {{ 2 * [0] + [1] }}",
    "{{ 0 or '' or [] }} {{ 1 and 'a' }} {{ not 1 == 2 }} {{ 1 < 2 <= 2 > 3 }} {{ 1 == 1.0 }}",
    "{{ 'ñ' in word }} {{ 1 not in [true] }} {{ 'type' in schema }} {{ [1] == (1,) }}",
    "{{ [1, 'a'] < [1, 'b'] }} {{ {'a': 1, 'b': 2} == {'b': 2, 'a': 1} }} {{ 'é' > 'z' }}",
    "{{ 'a' if 0 else 'b' if 0 else 'c' }}{{ 'd' if 0 }} {{ '%s%%%d' % ('a', 1) }}",
    *["{{ 1 / 0 }}", "{{ 'a' + 1 }}", "{{ 1 < 'a' }}", "{{ 1 in 'a' }}", "{{ 1 in none }}"],
    # What is undefined.
    "{{ no }}{{ no | length }}{{ no is iterable }}{{ no == nor }}{{ 1 in no }}"
    "{{ [no] }}{{ none.a }}",
    "{{ rows[9] is defined }}{{ no | default(1) }}{{ '' | d(2) }}{{ '' | default(3, true) }}",
    *["{{ no.a }}", "{{ no[0] }}", "{{ no + 'a' }}", "{{ no() }}", "{{ no | tojson }}"],
    # Strings.
    "{{ word | length }}{{ word[2] }}{{ word[-2] }}{{ word[2:5] }}{{ word[::-2] }}{{ word[9:] }}",
    "{{ word.strip() }}|{{ word.lstrip(' A') }}|{{ word.rstrip('😀 ') }}|{{ 1 | trim }}",
    "{{ ' a  b c '.split() }}{{ ' a  b c '.split(none, 1) }}{{ 'a,,b'.split(',', maxsplit=1) }}",
    "{{ word.replace('', '-') }}{{ 'aaa'.replace('a', 'b', 2) }}{{ 121 | replace(1, 3) }}",
    "{{ word.upper() }}{{ 'éß' | upper }}{{ 'éB c' | capitalize }}{{ \"a'b c-d\".title() }}",
    "{{ \"a'b c-d\" | title }}{{ word.startswith((' A', 'x')) }}{{ word.endswith('x') }}",
    "{{ word.find('b') }}{{ 'aaa'.count('aa') }}{{ '-'.join(word) }}{{ '%s' | format(1) }}",
    "{{ '{}{{{a}}}{}'.format(1, 2, a=3) }}{{ 'a\n\nb' | indent(2) }}{{ 'a\nb' | indent('>', 1) }}",
    "{{ '<' + '<' | safe + '>' }}{{ '<' ~ '<' | safe }}{{ odd | e }}",
    "{{ ' 12' | int }} {{ '1.9' | int }} {{ 'x' | int(7) }} {{ '1e3' | float }} {{ none | float }}",
    # Printing.
    '{{ [odd, "\'", word] }} {{ schema }}',
    "{{ odd | tojson }} {{ odd | tojson(ensure_ascii=true) }} {{ schema | tojson }}",
    "{{ schema | tojson(indent=2, sort_keys=true) }}"
    "{{ {1: (2,)} | tojson(separators=(',', ':')) }}",
    # Lists and dicts.
    "{{ schema.items() | first }}{{ schema['items'][1:-2] }}{{ schema.get('no', 1) }}",
    "{{ schema.keys() | list }}{{ schema | items | list | length }}{{ schema.values() | last }}",
    "{{ dict(schema, type=1, **{'z': 2}) | list }}{{ dict([(1, 2)]) }}"
    "{{ range(*[5, 0, -2]) | list }}",
    "{{ rows | map(attribute='d', default=0) | list }}",
    "{{ rows | map(attribute='s') | map('replace', 'b', 'c') | join('-') }}",
    "{{ rows | selectattr('d') | join(attribute='d.k') }}"
    "{{ rows | rejectattr('n', '>', 1) | list }}",
    "{{ [0, 1, 2] | select | list }}{{ [1, 2] | reject('odd') | list }}{{ none | select | list }}",
    "{{ rows | sort(attribute='n', reverse=true) | join(attribute='s') }}{{ 'bBa' | sort }}",
    "{{ {'b': 1, 'A': 3, 'a': 2} | dictsort }}{{ 'bBa' | unique | list }}{{ [2, 3, 1] | max }}",
    "{{ [1, 2] | reverse | list }}{{ word | reverse }}{{ [] | min }}{{ [3, 4].index(4) }}",
    "{% set g = [1] | select %}{{ g | list }}{{ g | list }}{{ 'true' if g }}",
    *["{{ rows | select | length }}", "{{ rows.append(1) }}", "{{ schema[1:] }}"],
    *["{{ word | trim(1, 2) }}", "{{ word | trim(size=1) }}", "{{ word | nonsense }}"],
    # Tests.
    "{% for v in [no, none, 1, 1.0, true, '', [], {}, {}.keys()] %}"
    "{% for t in ['none', 'number', 'integer', 'float', 'boolean', 'string', 'mapping', 'sequence',"
    " 'iterable', 'true', 'false', 'undefined'] %}{{ [v] | select(t) | list | length }}"
    "{% endfor %} {% endfor %}",
    "{{ 0 is sameas false }}{{ 6 is divisibleby 3 }}{{ 1 is not in [2] }}{{ 1 is eq(1) and 2 }}",
    # Statements and scopes.
    "{% for r in rows %}{{ loop.index, loop.revindex0, loop.first, loop.last, loop.length }}"
    "{{ loop.previtem is defined }}{{ (loop.nextitem or {}).s }}{% endfor %}",
    "{% for a, (b, c) in [(1, 'xy'), (2, 'zw')] if a > 1 %}{{ c, loop.length }}{% endfor %}",
    "{% for a in [] %}{% else %}none{% endfor %}"
    "{% for a in 'a' %}{% break %}{% else %}!{% endfor %}",
    "{% for i in range(9) %}{% if i == 1 %}{% continue %}{% elif i == 3 %}{% break %}{% endif %}"
    "{{ i }}{% endfor %}",
    "{% set n = namespace(on=true) %}"
    "{% for i in 'ab' if n.on %}{{ i }}{% set n.on = 0 %}{% endfor %}",
    "{% set x = 1 %}{% for i in 'ab' %}{{ x }}{% set x = 2 %}{{ x }}{% endfor %}{{ x }}{{ i }}",
    "{% if 1 %}{% set a, b = 1, 2 %}{% endif %}{% set c | upper %}x{% set a = 3 %}{% endset %}"
    "{{ a, b, c }}{% filter trim | upper %} y {% endfilter %}",
    "{% macro f(a, b=a + 1, c=none) %}{{ a, b, c, x, i }}{% endmacro %}{% set x = 5 %}"
    "{% for i in 'a' %}{{ f(1, c=2) | length }}{{ f(1) }}{% endfor %}",
    "{% macro f(n) %}{{ n }}{{ f(n - 1) if n }}{% endmacro %}{{ f(30) }}",
    "{% generation %}{% set x = 1 %}a{% endgeneration %}{{ x }}",
    *["{% macro f() %}{% endmacro %}{{ f(1) }}", "{% set a, b = [1] %}", "{% set word.a = 1 %}"],
    *["{{ raise_exception('no') }}", "{{ range(100001) }}", "{% break %}", "{% include 'a' %}"],
    *["{% if 1 %}", "{% endif %}", "{{ 1 + }}", "{{ (1] }}", "{{ 'a }}", "{# a", "{{ 1 2 }}"],
]


def rendered(template: str) -> str | None:
    try:
        return str(_compile_jinja_template(template).render(VARIABLES))
    except Exception:  # of whatever kind
        return None


if __name__ == "__main__":
    cases = ",\n".join(json.dumps([template, rendered(template)]) for template in TEMPLATES)
    path = Path(__file__).parents[1] / "fixtures" / "jinja.json"
    path.write_text(f'{{"variables": {json.dumps(VARIABLES)}, "cases": [\n{cases}\n]}}\n')
