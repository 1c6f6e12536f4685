"""Tells a formula from TeX that does more, such as reading a file when a PDF is made."""

import re

_WORDS = """
    alpha beta gamma delta epsilon varepsilon zeta eta theta vartheta iota kappa lambda mu nu xi pi varpi rho varrho
    sigma varsigma tau upsilon phi varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega
    frac dfrac tfrac binom sqrt sum prod int iint iiint oint lim limsup liminf limits partial nabla infty ell hbar
    exp log ln lg sin cos tan cot sec csc sinh cosh tanh arcsin arccos arctan min max arg sup inf det dim deg gcd ker Pr
    mod bmod pmod operatorname text textbf textit textrm texttt textsf mathrm mathbf mathit mathcal mathbb mathsf
    mathtt mathfrak boldsymbol displaystyle textstyle hat widehat bar overline underline tilde widetilde vec dot ddot
    overbrace underbrace overset underset stackrel substack boxed tag nonumber hline
    left right middle big Big bigg Bigg bigl bigr Bigl Bigr langle rangle lfloor rfloor lceil rceil lvert rvert lVert
    rVert vert Vert mid lbrace rbrace backslash times cdot div pm mp ast star circ bullet oplus otimes odot dagger
    le leq ge geq leqslant geqslant ne neq ll gg approx sim simeq cong equiv propto lesssim gtrsim perp parallel not
    in notin ni subset subseteq supset supseteq cup cap bigcup bigcap setminus emptyset varnothing forall exists neg
    land lor wedge vee to gets mapsto rightarrow leftarrow leftrightarrow Rightarrow Leftarrow Leftrightarrow
    longrightarrow Longrightarrow xrightarrow rightleftharpoons uparrow downarrow implies iff therefore
    dots ldots cdots vdots ddots quad qquad prime top bot angle triangle square colon Re Im
"""
_COMMANDS = frozenset(_WORDS.split())
_ENVIRONMENT = re.compile(r"\\(?:begin|end)\{(?:aligned|array|cases|gathered|split|[bpvBV]?matrix)\}")


def is_only_a_formula(tex: str) -> bool:
    """Return whether all its commands are well-known ones that only draw. TeX reads ^^5c as a backslash."""
    commands = re.findall(r"\\([A-Za-z@]+|.)", _ENVIRONMENT.sub("", tex), re.DOTALL)
    return "^^" not in tex and all(name in _COMMANDS or name in ",;:! \n\\{}|%&#_" for name in commands)
