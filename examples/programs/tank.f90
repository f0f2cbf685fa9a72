! tank.c in Fortran. Build: gfortran -O2 -o tank tank.f90
program tank
    use iso_fortran_env, only: output_unit
    implicit none
    character(*), parameter :: one_line = '(*(g0, 1x))'  ! `print *` may wrap a long line
    character(256) :: line
    double precision :: level, target, pump
    integer :: seed, seeds, steps, status, i

    print one_line, 'a3c observations 2'
    print one_line, 'a3c actions continuous 0 1'
    do
        flush (output_unit)
        read (*, '(a)', iostat=status) line
        if (status /= 0 .or. line == 'close') exit
        if (line(1:5) == 'reset') then
            read (line(6:), *) seed
            call random_seed(size=seeds)
            call random_seed(put=[(ieor(seed, i), i = 1, seeds)])
            call random_number(level)
            call random_number(target)
            target = 0.2d0 + 0.6d0 * target
            steps = 0
            print one_line, 'a3c start', level, target
        else
            read (line(5:), *) pump
            level = level + 0.3d0 * (pump - level)
            steps = steps + 1
            print one_line, 'a3c result', -abs(level - target), .false., steps == 20, level, target
        end if
    end do
end program tank
