# Under --export=NONE or a list, srun passes on only the variables that this one names.
case ${SLURM_EXPORT_ENV:-ALL} in
    [Aa][Ll][Ll] | [Aa][Ll][Ll],*) ;;
    [Nn][Oo][Nn][Ee] | [Nn][Ii][Ll]) SLURM_EXPORT_ENV=@NAMES@ ;;
    *) SLURM_EXPORT_ENV=$SLURM_EXPORT_ENV,@NAMES@ ;;
esac
