#!/bin/bash

# A comment does not end the directives.
#SBATCH--comment="a 'b' \"c\" # d"#e
 #SBATCH --time=7
##SBATCH --time=8
#SBATCH	-o log -e errors -i input.txt
cat
echo oops >&2
#SBATCH --time=9
