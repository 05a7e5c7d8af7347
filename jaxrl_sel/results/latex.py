"""Escapes any text as ASCII that LaTeX typesets as that text, without a package."""

# ruff: noqa: RUF001

import re
import unicodedata


def _commands(pairs: str) -> dict[str, str]:
    """Commands by character, from entries such as "αalpha" with spaces between them."""
    return {entry[0]: "\\" + entry[1:] for entry in pairs.split()}


_TEXT = {
    **{character: "\\" + character for character in "#$%&_{}"},
    **{"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"},
    **{"[": "{[}", "*": "{*}", "`": r"\`{}", '"': r'\texttt{"}'},
    **{"\N{EN DASH}": "{--}", "—": "{---}", "\N{HYPHEN}": "-", "\N{FRACTION SLASH}": "/"},
    **{"\N{LEFT SINGLE QUOTATION MARK}": "{`}", "\N{RIGHT SINGLE QUOTATION MARK}": "{'}"},
    **{"“": "{``}", "”": "{''}"},
    **{
        character: f"{{{command}}}"
        for character, command in _commands(
            "ßss æae ÆAE œoe ŒOE øo ØO łl ŁL …dots §S ¶P †dag ‡ddag £pounds ©copyright"
        ).items()
    },
}
_MATH = {
    **{"<": "<", ">": ">", "|": "|", "\N{MINUS SIGN}": "-", "°": r"^\circ", "\N{PRIME}": "'"},
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", (rf"\mathrm{{{c}}}" for c in "ABEZHIKMNOPTXo"), strict=True)),
    **_commands(
        "αalpha βbeta γgamma δdelta εepsilon ζzeta ηeta θtheta ιiota κkappa λlambda μmu νnu ξxi "
        "πpi ρrho σsigma ςvarsigma τtau υupsilon φphi χchi ψpsi ωomega ϑvartheta ϖvarpi "
        "ΓGamma ΔDelta ΘTheta ΛLambda ΞXi ΠPi ΣSigma ΥUpsilon ΦPhi ΨPsi ΩOmega ∆Delta ℓell "
        "±pm ∓mp ×times ÷div ·cdot ⋅cdot ∗ast ⋆star ∘circ •bullet ⊕oplus ⊗otimes √surd ∞infty "
        "≤leq ≥geq ⩽leq ⩾geq ≠neq ≈approx ∼sim ≃simeq ≅cong ≡equiv ∝propto ≪ll ≫gg ≺prec ≻succ "
        "∈in ∉notin ∋ni ⊂subset ⊃supset ⊆subseteq ⊇supseteq ∪cup ∩cap ∅emptyset ∀forall ∃exists "
        "¬neg ∧wedge ∨vee ⊤top ⊥bot ∑sum ∏prod ∫int ∂partial ∇nabla ‖Vert ∥parallel "
        "→rightarrow ←leftarrow ↔leftrightarrow ↑uparrow ↓downarrow ↦mapsto ⇒Rightarrow "
        "⇐Leftarrow ⇔Leftrightarrow ⟨langle ⟩rangle ⌊lfloor ⌋rfloor ⌈lceil ⌉rceil"
    ),
}
_ACCENTS = {  # by combining mark: the command in text, and in mathematics
    "\u0300": ("`", "grave"),
    "\u0301": ("'", "acute"),
    "\u0302": ("^", "hat"),
    "\u0303": ("~", "tilde"),
    "\u0304": ("=", "bar"),
    "\u0305": ("=", "bar"),
    "\u0306": ("u", "breve"),
    "\u0307": (".", "dot"),
    "\u0308": ('"', "ddot"),
    "\u030a": ("r", "mathring"),
    "\u030b": ("H", ""),
    "\u030c": ("v", "check"),
    "\u0323": ("d", ""),
    "\u0327": ("c", ""),
}
_SCRIPTS = {"<super>": r"\textsuperscript", "<sub>": r"\textsubscript"}


def escape(text: str) -> str:
    """LaTeX for one line of `text`. A character that it lacks is shown as [U+4E2D]."""
    letters = re.findall("(.)([\u0300-\u036f]*)", unicodedata.normalize("NFC", text), re.DOTALL)
    escaped = "".join(_accented(letter, marks) for letter, marks in letters)
    return re.sub(r"(?<!\{)(?<!\{-)([-'])(?=\1)", r"\1{}", escaped)  # {} prevents a ligature


def _accented(letter: str, marks: str) -> str:
    """LaTeX for a character with the combining `marks` that follow it."""
    base, *decomposed = list(letter if letter in _MATH else unicodedata.normalize("NFD", letter))
    accents = [_ACCENTS.get(mark, ("", "")) for mark in (*decomposed, *marks)]
    if base in _MATH and all(name for _, name in accents):
        symbol = _MATH[base]
        for _, name in accents:
            symbol = f"\\{name}{{{symbol}}}"
        return f"${symbol}$"
    if not accents:
        return _plain(base)
    if base.isascii() and base.isalpha() and len(accents) == 1 and (name := accents[0][0]):
        return f"\\{name}{{{base}}}"
    if base.isascii() or base in _MATH:
        return escape(base) + "".join(map(_code_point, (*decomposed, *marks)))
    return "".join(map(_code_point, letter + marks))


def _plain(character: str) -> str:
    """LaTeX for a character that has no accent and is not a mathematical symbol."""
    if character in _TEXT:
        return _TEXT[character]
    if character.isascii() and character.isprintable():
        return character
    if (simpler := unicodedata.normalize("NFKC", character)) == character:
        return _code_point(character)
    script = _SCRIPTS.get(unicodedata.decomposition(character).partition(" ")[0])
    return f"{script}{{{escape(simpler)}}}" if script else escape(simpler)


def _code_point(character: str) -> str:
    return f"{{[}}U+{ord(character):04X}]"
